"""How large and how deeply nested a file may be."""

from dataclasses import dataclass

# The nesting that LibCST's parser survives, with room to spare, on the engine's stack.
PARSER_DEPTH = 20_000
HIGHEST_MAX_DEPTH = 10_000


@dataclass(frozen=True, slots=True)
class Limits:
    max_file_size: int = 2_000_000  # bytes
    max_depth: int = 1_000
