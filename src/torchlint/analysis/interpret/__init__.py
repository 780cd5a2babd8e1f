"""Running the IR: statements, expressions, calls, attributes, classes and scopes."""
