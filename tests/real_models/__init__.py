"""One-line in-place edits to the installed libraries' models, labelled by torch."""
