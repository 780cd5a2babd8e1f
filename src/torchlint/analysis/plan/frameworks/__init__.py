"""How the frameworks that own the training loop run a class."""
