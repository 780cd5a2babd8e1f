"""The configuration files of the project's programs, as plain data. Nothing in them is run."""
