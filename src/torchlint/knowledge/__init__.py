"""What torch does, as data."""
