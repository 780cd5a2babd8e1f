"""One index of what a project's files import, and of what they do with it."""
