"""Placing a log's frames, whose paths are another machine's, in the checked files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from pathlib import PurePath

from torchlint.core.diagnostics import Location
from torchlint.tracebacks.log import Frame

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
PYTHON_FOLDER = re.compile(r"python\d[\d.]*|Lib")
# Shorter code, such as `)`, does not tell one line from another.
SHORTEST_QUOTE = 8


class CheckedFiles:
    def __init__(
        self,
        paths: Iterable[str],
        lines_of: Callable[[str], Sequence[str]],
        frames: Iterable[Frame],
    ) -> None:
        self.lines_of = lines_of
        self._by_name = defaultdict(list)
        for path in paths:
            self._by_name[os.path.basename(path)].append(path)
        # The paths in the log that can be only one checked file, and that file.
        self._sure = {
            frame.path: found[0] for frame in frames if len(found := self._most_alike(frame)) == 1
        }

    def locate(self, frame: Frame) -> list[Location]:
        """A frame's line in each of the files that it is likeliest to mean."""
        fit = {path: self._fit(frame, path) for path in self._most_alike(frame)}
        return [self._line(frame, path) for path in fit if fit[path] == max(fit.values())]

    def shared_folders(self, path: str) -> int:
        """How many folders it has in common with the nearest file that a frame is sure to be in."""
        parts = PurePath(path).parent.parts
        each = (_common_start(parts, PurePath(sure).parts) for sure in self._sure.values())
        return max(each, default=0)

    def _most_alike(self, frame: Frame) -> list[str]:
        """The files whose paths end most like its own."""
        namesakes = self._by_name[frame.path[-1]]
        # torch's own `module.py` is not the project's, but the project may have been installed.
        inside = list(takewhile(lambda part: part not in LIBRARY_FOLDERS, reversed(frame.path)))
        least = len(inside) if len(inside) < len(frame.path) else 1 + is_installed(frame)
        likeness = {
            path: _common_start(frame.path[::-1], PurePath(path).parts[::-1]) for path in namesakes
        }
        best = max([least, *likeness.values()])
        return [path for path, common in likeness.items() if common == best]

    def _fit(self, frame: Frame, path: str) -> tuple[bool, bool, int]:
        """Sibling programs share their files' names, so the code and the other frames decide."""
        is_placed_alike = any(
            _way(theirs, frame.path) == _way(PurePath(ours).parts, PurePath(path).parts)
            for theirs, ours in self._sure.items()
        )
        return is_placed_alike, bool(self._quoted_lines(frame, path)), self.shared_folders(path)

    def source(self, location: Location) -> str:
        lines = self.lines_of(location.path) if location.cell is None else ()
        return " ".join(line.strip() for line in lines[location.line - 1 : location.end_line])

    def _quoted_lines(self, frame: Frame, path: str) -> list[int]:
        return [
            number
            for number, line in enumerate(self.lines_of(path), 1)
            if len(code := " ".join(line.split())) >= SHORTEST_QUOTE and frame.quote.endswith(code)
        ]

    def _line(self, frame: Frame, path: str) -> Location:
        """The file may have been edited since, so the quoted code counts more than its number."""
        lines, alike = self.lines_of(path), self._quoted_lines(frame, path)
        number = min(alike, key=lambda number: abs(number - frame.line), default=frame.line)
        text = "".join(lines[number - 1 : number]).rstrip()
        return Location(path, number, len(text) - len(text.lstrip()) + 1, number, len(text) + 1)


def is_installed(frame: Frame) -> bool:
    """Whether a frame is in a library, or in Python's own."""
    return any(part in LIBRARY_FOLDERS or PYTHON_FOLDER.fullmatch(part) for part in frame.path)


def _way(start: Sequence[str], end: Sequence[str]) -> tuple[int, Sequence[str]]:
    """The way from one file to another: how many steps up, and then the parts down."""
    common = _common_start(start, end)
    return len(start) - common, end[common:]


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
