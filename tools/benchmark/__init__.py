"""The speed targets, measured against flake8 and the other PyTorch linters."""
