"""Ordering findings by how near they are to a log's frames, whose paths are another machine's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import NamedTuple

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.engine.reports import Report
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.tracebacks.log import Frame

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
ON_THE_LINE, IN_THE_FILE, IMPORTED, ELSEWHERE, UNCHECKED = range(5)
# Shorter code, such as `)`, does not tell one line from another.
SHORTEST_QUOTE = 8


class Nearness(NamedTuple):
    """Lower is nearer."""

    kind: int
    from_error: int = 0  # in lines of the log, so inner frames come first
    from_frame: int = 0  # in lines of the file


class Stop(NamedTuple):
    """A frame, placed in a checked file."""

    line: int
    from_error: int


def nearest_first(
    reports: Sequence[Report],
    frames: Sequence[Frame],
    error_position: int,
    lines_of: Callable[[str], Sequence[str]],
) -> list[Report]:
    """A report for each finding."""
    by_name = defaultdict(list)
    for report in reports:
        by_name[os.path.basename(report.target.path)].append(report)
    stops: defaultdict[str, list[Stop]] = defaultdict(list)
    imported: set[str] = set()
    # Each rank of a job prints the same frames. The last of equal keys wins.
    farthest_first = sorted(frames, key=lambda frame: -abs(error_position - frame.position))
    for frame in {(frame.path, frame.line): frame for frame in farthest_first}.values():
        for report in _same_file(frame, by_name[frame.path[-1]]):
            line = _local_line(frame, lines_of(report.target.path))
            stops[report.target.path].append(Stop(line, abs(error_position - frame.position)))
            imported |= report.consulted

    def nearness(diagnostic: Diagnostic) -> tuple[Nearness, Nearness]:
        if diagnostic.code.startswith(UNCHECKED_FILES):
            return Nearness(UNCHECKED), Nearness(UNCHECKED)
        places = [diagnostic.location, *(other.location for other in diagnostic.related)]
        afar = Nearness(IMPORTED if diagnostic.location.path in imported else ELSEWHERE)
        each = [min(_nearness(place, stops[place.path]), default=afar) for place in places]
        return min(each), each[0]

    found = [(diagnostic, report) for report in reports for diagnostic in report.diagnostics]
    found.sort(key=lambda pair: nearness(pair[0]))
    return [replace(report, diagnostics=(diagnostic,)) for diagnostic, report in found]


def _same_file(frame: Frame, namesakes: Sequence[Report]) -> list[Report]:
    """Those whose paths end most like the frame's."""
    # torch's own `module.py` is not the project's, but the project may have been installed.
    inside = list(takewhile(lambda part: part not in LIBRARY_FOLDERS, reversed(frame.path)))
    least = len(inside) if len(inside) < len(frame.path) else 1
    likeness = [_common_ending(frame.path, PurePath(r.target.path).parts) for r in namesakes]
    best = max([least, *likeness])
    return [report for report, common in zip(namesakes, likeness, strict=True) if common == best]


def _common_ending(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _local_line(frame: Frame, lines: Sequence[str]) -> int:
    """The file may have been edited since, so the quoted code counts for more than its number."""
    alike = [
        number
        for number, line in enumerate(lines, 1)
        if len(code := " ".join(line.split())) >= SHORTEST_QUOTE and frame.quote.endswith(code)
    ]
    return min(alike, key=lambda number: abs(number - frame.line), default=frame.line)


def _nearness(place: Location, stops: Iterable[Stop]) -> Iterable[Nearness]:
    for line, from_error in stops:
        distance = max(place.line - line, line - place.end_line, 0)
        yield Nearness(IN_THE_FILE if distance else ON_THE_LINE, from_error, distance)
