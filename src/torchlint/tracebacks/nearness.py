"""Ordering findings by how near they are to a log's frames."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.engine.reports import Report
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.tracebacks.frames import CheckedFiles
from torchlint.tracebacks.log import Frame

ON_THE_LINE, IN_THE_FILE, IMPORTED, ELSEWHERE, UNCHECKED = range(5)


class Nearness(NamedTuple):
    """Lower is nearer."""

    kind: int
    from_error: int = 0  # in lines of the log, so inner frames come first
    from_frame: int = 0  # in lines of the file, or for another file, less for each shared folder


class Stop(NamedTuple):
    """A frame, placed in a checked file."""

    line: int
    from_error: int


class Route:
    """The way that a log's frames take through the checked files."""

    def __init__(
        self, reports: Sequence[Report], files: CheckedFiles, frames: Sequence[Frame], error: int
    ) -> None:
        self._files = files
        self._stops: defaultdict[str, list[Stop]] = defaultdict(list)
        # Each rank of a job prints the same frames. The last of equal keys wins.
        farthest_first = sorted(frames, key=lambda frame: -abs(error - frame.position))
        for frame in {(frame.path, frame.line): frame for frame in farthest_first}.values():
            for place in files.locate(frame):
                self._stops[place.path].append(Stop(place.line, abs(error - frame.position)))
        passed = [report for report in reports if report.target.path in self._stops]
        self._imported = {path for report in passed for path in report.consulted}

    def nearness(self, place: Location) -> Nearness:
        each = (
            Nearness(IN_THE_FILE if distance else ON_THE_LINE, from_error, distance)
            for line, from_error in self._stops.get(place.path, ())
            for distance in [max(place.line - line, line - place.end_line, 0)]
        )
        kind = IMPORTED if place.path in self._imported else ELSEWHERE
        return min(each, default=Nearness(kind, 0, -self._files.shared_folders(place.path)))

    def leads_away_from(self, finding: Diagnostic) -> bool:
        """Whether the log shows where the program ran, and the finding is not there."""
        places = [finding.location, *(other.location for other in finding.related)]
        return bool(self._stops) and all(self.nearness(at).kind == ELSEWHERE for at in places)

    def nearness_of_file(self, path: str) -> Nearness:
        return self.nearness(Location(path, 0, 0, 0, 0))


def nearest_first(
    reports: Sequence[Report], route: Route, files: CheckedFiles, names: Collection[str]
) -> list[Report]:
    """A report for each finding. `names` are those that the error repeats from the source."""

    def rank(diagnostic: Diagnostic) -> tuple[int, Nearness, Nearness]:
        if diagnostic.code.startswith(UNCHECKED_FILES):
            return UNCHECKED, Nearness(UNCHECKED), Nearness(UNCHECKED)
        places = [diagnostic.location, *(other.location for other in diagnostic.related)]
        each = [route.nearness(place) for place in places]
        words = set(re.findall(r"\w+", files.source(diagnostic.location))) if names else set()
        is_named = not words.isdisjoint(names)
        return 0 if min(each).kind == ON_THE_LINE else 1 if is_named else 2, min(each), each[0]

    found = [(diagnostic, report) for report in reports for diagnostic in report.diagnostics]
    found.sort(key=lambda pair: rank(pair[0]))
    return [replace(report, diagnostics=(diagnostic,)) for diagnostic, report in found]
