"""What is shown for a buffer, also while some of its findings are still to come."""

from dataclasses import dataclass, replace

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.engine.reports import reading_order
from torchlint.fixes.line_diff import LineMatcher
from torchlint.server.buffers import Buffer


@dataclass(frozen=True)
class Result:
    buffer: Buffer
    diagnostics: tuple[Diagnostic, ...] = ()
    own: tuple[Diagnostic, ...] = ()  # what the buffer's own entries found
    is_whole: bool = True  # its callers have run too


class Update:
    """A buffer beside its last result, whose findings stay up while their entries run again.

    Otherwise a finding would vanish or change its level at each keystroke, and then return.
    """

    def __init__(self, buffer: Buffer, last: Result | None) -> None:
        self._buffer, self._last = buffer, last or Result(buffer)
        matcher = LineMatcher(self._last.buffer.source.lines(), buffer.source.lines())
        self._lines: dict[int, int] = {}  # where each line that is unchanged has gone
        edited: set[int] = set()
        for tag, old, _, start, end in matcher.get_opcodes():
            if tag == "equal":
                self._lines |= {old + 1 + at: start + 1 + at for at in range(end - start)}
            else:
                edited.update(range(start + 1, end + 1) or [start])
        self.edited_lines = frozenset(edited)

    def with_touched(self, found: tuple[Diagnostic, ...]) -> Result:
        """Once the entries that the edit touches have run."""
        return Result(self._buffer, self._merged(found, ()), is_whole=False)

    def with_own(self, found: tuple[Diagnostic, ...]) -> Result:
        """Once all of the buffer's own entries have."""
        if (self._last.buffer, self._last.own) == (self._buffer, found):
            return replace(self._last, is_whole=False)
        return Result(self._buffer, self._merged(found, self._last.own), found, is_whole=False)

    def _merged(
        self, found: tuple[Diagnostic, ...], outdated: tuple[Diagnostic, ...]
    ) -> tuple[Diagnostic, ...]:
        last = {_key(old): old for old in self._last.diagnostics}
        errors = {
            (old.code, self._moved(old.location)) for old in last.values() if old.is_reached_fault
        }
        for old in outdated:
            last.pop(_key(old), None)
        shown = {_key(new): new for new in filter(None, map(self._carried, last.values()))}
        for new in found:
            shown[_key(new)] = replace(new, is_reached_fault=True) if _key(new) in errors else new
        return tuple(sorted(shown.values(), key=reading_order))

    def _carried(self, old: Diagnostic) -> Diagnostic | None:
        """None if a line that it is about has changed. Its fix has offsets into the old text."""
        place = self._moved(old.location)
        related = [replace(r, location=at) for r in old.related if (at := self._moved(r.location))]
        if place is None or len(related) < len(old.related):
            return None
        return replace(old, location=place, related=tuple(related), fix=None)

    def _moved(self, place: Location) -> Location | None:
        if place.path != self._buffer.path:
            return place
        if place.line not in self._lines or place.end_line not in self._lines:
            return None
        return replace(place, line=self._lines[place.line], end_line=self._lines[place.end_line])


def _key(found: Diagnostic) -> tuple[str, Location]:
    return found.code, found.location
