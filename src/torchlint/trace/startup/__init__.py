"""The folder that a traced command puts on PYTHONPATH."""
