"""Discovery, checking and fixing: the one entry that every front end calls."""
