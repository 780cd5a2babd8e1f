"""The versions that a project's packaging files declare."""
