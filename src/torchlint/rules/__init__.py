"""A file for each rule: its manual page, its query and its fix."""
