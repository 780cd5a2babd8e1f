"""What there is to go on besides the rules' findings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.core.diagnostics import Location
from torchlint.engine.reports import Report
from torchlint.knowledge.errors import FREED, MODIFIED
from torchlint.rules.context import Context
from torchlint.tracebacks.causes import TIMEOUT
from torchlint.tracebacks.diagnosis import Diagnosis
from torchlint.tracebacks.frames import CheckedFiles, is_installed
from torchlint.tracebacks.inspection import ask_nearest
from torchlint.tracebacks.log import Frame, Log, parts_of
from torchlint.tracebacks.nearness import Route
from torchlint.tracebacks.parameter_order import wrapped_parameters

# The errors whose frames end at a blameless `backward()`.
IN_BACKWARD = f"{MODIFIED}|{FREED}"
RECOMPILED = r"function: '[^']+' \((.+?\.py):(\d{1,9})\)"
LAST_REASON = r"last reason: (?:\d+/\d+: )?(.+?)(?: #|$)"
MOST_PARAMETERS = 10


class Line(NamedTuple):
    location: Location
    source: str


class Parameter(NamedTuple):
    number: int
    name: str
    made: Location


def raised_at(log: Log, diagnosis: Diagnosis, files: CheckedFiles) -> Line | None:
    if diagnosis.raised is None or re.search(IN_BACKWARD, log.lines[diagnosis.raised]):
        return None
    return innermost(log.traceback_of(diagnosis.raised), files)


def innermost(frames: Sequence[Frame], files: CheckedFiles) -> Line | None:
    """The innermost frame in the checked files, or else outside the installed libraries."""
    outwards = [frame for frame in frames if frame.is_inner_first] or frames[::-1]
    for frame in outwards:
        if places := files.locate(frame):
            return Line(places[0], files.source(places[0]))
    for frame in outwards:
        if not is_installed(frame):
            return Line(Location("/".join(frame.path), frame.line, 1, frame.line, 1), "")
    return None


def ranks_at(log: Log, files: CheckedFiles) -> dict[Line, list[int]]:
    """After a timeout, the ranks that were at each line. Unmarked frames give a line alone."""
    if log.find(TIMEOUT) is None:
        return {}
    stacks = defaultdict(list)
    for frame in log.frames:
        stacks[frame.rank].append(frame)
    found: dict[Line, list[int]] = {}
    for rank in sorted(rank for rank in stacks if rank is not None):
        if line := innermost(stacks[rank], files):
            found.setdefault(line, []).append(rank)
    if not found and (line := innermost(stacks[None], files)):
        found[line] = []
    return found


def recompiled(log: Log, files: CheckedFiles) -> tuple[Line, str] | None:
    """The function that reached the recompile limit, and the last guard that failed."""
    function, reason = log.search(RECOMPILED), log.search(LAST_REASON)
    if not function or not reason:
        return None
    match, position = function
    line = innermost([Frame(parts_of(match[1]), int(match[2]), "", position)], files)
    return (line, reason[0][1]) if line else None


def parameters_at(
    indices: Sequence[int], reports: Sequence[Report], route: Route
) -> list[Parameter]:
    """The parameters at these indices, of the nearest wrapped model whose order is known."""

    def in_file(context: Context) -> Iterator[list[Parameter]]:
        for known in wrapped_parameters(context.timeline):
            yield [
                Parameter(index, name, place.module.source.locate(place.node.start, place.node.end))
                for index, (name, place) in enumerate(known)
                if index in indices
            ]

    # A model further off is another model, even if more is known of it.
    return next(iter(ask_nearest(reports, route, in_file)), [])[:MOST_PARAMETERS] if indices else []
