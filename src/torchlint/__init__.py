"""A static linter with autofix for PyTorch code."""
