"""Random models with one mutation each, labelled by torch, to measure the in-place rules."""
