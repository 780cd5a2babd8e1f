"""What the functions and methods of Python, torch and other libraries do to values."""
