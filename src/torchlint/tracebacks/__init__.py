"""From an error in a pasted log to the findings that can cause it."""
