"""Codemods, and the edits that they become."""
