"""Models of the functions and methods that Python, torch and other libraries provide."""
