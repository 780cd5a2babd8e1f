"""How large and how deeply nested a file may be."""

from dataclasses import dataclass

# The parser's stack is sized for this, so no setting may exceed it.
HIGHEST_MAX_DEPTH = 10_000


@dataclass(frozen=True, slots=True)
class Limits:
    max_file_size: int = 2_000_000  # bytes
    max_depth: int = 1_000
