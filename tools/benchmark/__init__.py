"""The speed targets, measured against LibCST, flake8 and the other PyTorch linters."""
