"""TL5: removed, deprecated and unsafe API."""
