"""What surrounds a file: the modules it imports and the versions it declares."""
