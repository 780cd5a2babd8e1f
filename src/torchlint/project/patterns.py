"""Path patterns in .gitignore syntax."""

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns:
    """Patterns that are relative to the folder `base`. Malformed ones match nothing, as in git."""

    def __init__(self, base: str, lines: Iterable[str]) -> None:
        self._base = os.path.join(base, "")
        self._lines = tuple(lines)

    def covers(self, path: str) -> bool:
        return path.startswith(self._base)

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if `path` matches, False if a `!` pattern brings it back, None if none applies."""
        if not self._lines:
            return None
        if self.covers(path):
            relative, lines = path[len(self._base) :], self._lines
        else:
            # Outside the base, only a pattern for a bare name can apply.
            relative = os.path.basename(path)
            lines = tuple(line for line in self._lines if "/" not in line.rstrip("/"))
        return _compile(lines).check_file(f"{relative}/" if is_folder else relative).include

    def sparing(self, folder: str) -> "Patterns":
        """These patterns, less those that would rule out all of `folder`."""
        if not self.covers(folder) or not self.verdict(folder, is_folder=True):
            return self
        kept = (line for line in self._lines if not self._alone(line).verdict(folder, True))
        return Patterns(self._base, kept)

    def _alone(self, line: str) -> "Patterns":
        return Patterns(self._base, [line])


def is_valid_pattern(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


@cache
def _compile(lines: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        return GitIgnoreSpec.from_lines(filter(is_valid_pattern, lines))
