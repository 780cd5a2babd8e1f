"""What is shown for a buffer, also while the findings of its callers are still to come."""

from dataclasses import dataclass, replace

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.fixes.line_diff import LineMatcher
from torchlint.server.buffers import Buffer


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    diagnostics: tuple[Diagnostic, ...] = ()
    own: tuple[Diagnostic, ...] = ()  # what the buffer's own entries found
    is_whole: bool = True  # its callers have run too


def provisional(buffer: Buffer, own: tuple[Diagnostic, ...], last: Result | None) -> Result:
    """The buffer's own findings, and what its callers last said about the lines that are unchanged.

    Without those, a finding would vanish or change its level at each keystroke, and then return.
    """
    if last is None or last.diagnostics == last.own:
        return Result(buffer, own, own, is_whole=False)
    if (last.buffer, last.own) == (buffer, own):
        return replace(last, is_whole=False)
    blocks = LineMatcher(last.buffer.source.lines(), buffer.source.lines()).get_matching_blocks()
    lines = {old + at: new + at for old, new, size in blocks for at in range(1, size + 1)}

    def moved(place: Location) -> Location | None:
        if place.path != buffer.path:
            return place
        if place.line not in lines or place.end_line not in lines:
            return None
        return replace(place, line=lines[place.line], end_line=lines[place.end_line])

    shown = {(found.code, found.location): found for found in own}
    own_before = {(found.code, found.location) for found in last.own}
    for old in last.diagnostics:
        if not (place := moved(old.location)):
            continue
        if new := shown.get((old.code, place)):
            if old.is_reached_fault:
                shown[old.code, place] = replace(new, is_reached_fault=True)
        elif (old.code, old.location) not in own_before:
            related = (replace(r, location=at) for r in old.related if (at := moved(r.location)))
            shown[old.code, place] = replace(old, location=place, related=tuple(related), fix=None)
    return Result(buffer, tuple(shown.values()), own, is_whole=False)
