"""What the analysis is made of: guards, values, frames, events and the machine's state."""
