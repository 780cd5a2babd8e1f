"""TL1: in-place operations and graph lifetime."""
