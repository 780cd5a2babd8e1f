"""TL71: files that the project saves and cannot load again."""
