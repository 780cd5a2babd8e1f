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
    def __init__(self, paths: Iterable[str], lines_of: Callable[[str], Sequence[str]]) -> None:
        self.lines_of = lines_of
        self._by_name = defaultdict(list)
        for path in paths:
            self._by_name[os.path.basename(path)].append(path)

    def locate(self, frame: Frame) -> list[Location]:
        """Its line in each of the files whose paths end most like its own."""
        namesakes = self._by_name[frame.path[-1]]
        # torch's own `module.py` is not the project's, but the project may have been installed.
        inside = list(takewhile(lambda part: part not in LIBRARY_FOLDERS, reversed(frame.path)))
        least = len(inside) if len(inside) < len(frame.path) else 1 + is_installed(frame)
        likeness = {path: _common_ending(frame.path, PurePath(path).parts) for path in namesakes}
        best = max([least, *likeness.values()])
        return [self._line(frame, path) for path, common in likeness.items() if common == best]

    def source(self, location: Location) -> str:
        lines = self.lines_of(location.path) if location.cell is None else ()
        return " ".join(line.strip() for line in lines[location.line - 1 : location.end_line])

    def _line(self, frame: Frame, path: str) -> Location:
        """The file may have been edited since, so the quoted code counts more than its number."""
        lines = self.lines_of(path)
        alike = [
            number
            for number, line in enumerate(lines, 1)
            if len(code := " ".join(line.split())) >= SHORTEST_QUOTE and frame.quote.endswith(code)
        ]
        number = min(alike, key=lambda number: abs(number - frame.line), default=frame.line)
        text = "".join(lines[number - 1 : number]).rstrip()
        return Location(path, number, len(text) - len(text.lstrip()) + 1, number, len(text) + 1)


def is_installed(frame: Frame) -> bool:
    """Whether it is in a library, or in Python's own."""
    return any(part in LIBRARY_FOLDERS or PYTHON_FOLDER.fullmatch(part) for part in frame.path)


def _common_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
