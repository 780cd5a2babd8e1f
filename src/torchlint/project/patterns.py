"""Path patterns in .gitignore syntax."""

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import Pattern

# To pathspec a pattern also matches all that is inside a match, and to git it does not. So every
# path and every pattern gets a last part that no real name equals, which ties their ends together.
FOLDER_END, FILE_END, EITHER_END = "/\x01d", "/\x01f", "/\x01?"
# Only a pattern for every name matches this one.
ANY_NAME = "\x02"
TRAILING_SPACES = re.compile(r"(?<!\\) +$")


class Patterns:
    """Patterns that are relative to the folder `base`. Malformed ones match nothing, as in git."""

    def __init__(self, base: str, lines: Iterable[str]) -> None:
        self._base = os.path.join(base, "")
        self._lines = tuple(lines)

    def covers(self, path: str) -> bool:
        return path.startswith(self._base)

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if `path` matches, False if a `!` pattern brings it back, None if none applies.

        The folders above it do not count: a walk has asked about them on its way down.
        """
        if self.covers(path):
            relative, lines = path[len(self._base) :], self._lines
        else:
            # Outside the base, only a pattern for a bare name can apply.
            relative = os.path.basename(path)
            lines = tuple(line for line in self._lines if "/" not in line.rstrip("/"))
        marked = relative.replace(os.sep, "/") + (FOLDER_END if is_folder else FILE_END)
        return next((p.include for p in _last_first(lines) if p.match_file(marked)), None)

    def matches(self, path: str, is_folder: bool = False) -> bool:
        """Whether `path` is ruled out, itself or with a folder that holds it."""
        folder = os.path.dirname(path)
        return bool(self.verdict(path, is_folder)) or (
            self.covers(folder) and folder != self._base and self.matches(folder, is_folder=True)
        )

    def sparing(self, folder: str) -> "Patterns":
        """These patterns, less those for every name in `folder` if they rule out all of it."""
        has_exceptions = any(line.startswith("!") for line in self._lines)
        if not self.covers(folder) or (has_exceptions and not self.matches(folder, True)):
            return self
        inside = os.path.join(folder, ANY_NAME)
        kept = (line for line in self._lines if not Patterns(self._base, [line]).verdict(inside))
        return Patterns(self._base, kept)


def is_valid_pattern(line: str) -> bool:
    return _compile(line) is not None


@cache
def _last_first(lines: tuple[str, ...]) -> list["Pattern"]:
    marked = (_with_end(TRAILING_SPACES.sub("", line)) for line in reversed(lines))
    return [pattern for line in marked for pattern in _compile(line) or ()]


def _with_end(line: str) -> str:
    sign = "!" if line.startswith("!") else ""
    glob = line.removeprefix(sign).removesuffix("/")
    if not glob or line.startswith("#") or (len(glob) - len(glob.rstrip("\\"))) % 2:
        return ""
    if "/" not in glob:
        glob = f"**/{glob}"
    if glob.endswith("/**"):
        glob += "/*"
    return sign + glob + (FOLDER_END if line.endswith("/") else EITHER_END)


@cache
def _compile(line: str) -> list["Pattern"] | None:
    if not line:
        return []
    from pathspec import GitIgnoreSpec

    try:
        return list(GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return None
