"""Which code is run, from where, and within what budget."""
