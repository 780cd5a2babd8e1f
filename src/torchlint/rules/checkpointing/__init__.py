"""TL2: gradient checkpointing and `save_for_backward`."""
