"""Whether a fix is safe: the conditions, and the queries that only they and fixes ask."""
