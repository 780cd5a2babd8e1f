"""What rules may ask."""
