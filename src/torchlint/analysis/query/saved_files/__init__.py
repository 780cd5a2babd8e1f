"""What the journal's calls of `torch.save` write, and what its calls of `torch.load` expect."""
