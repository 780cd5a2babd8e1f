"""Comparing a file with its fixed form, in time that grows no faster than the file."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from typing import TypeVar

Line = TypeVar("Line", bound=Hashable)

# A change is over once this many lines in a row agree again.
AGREEMENT = 3


class LineMatcher(SequenceMatcher[Line]):
    """difflib is quadratic where lines repeat, as in a notebook's outputs, so it sees only changes.

    Moved lines can make the result longer than it need be, but never wrong.
    """

    def __init__(self, before: Sequence[Line], after: Sequence[Line]) -> None:
        super().__init__(None, before, after)
        self._before, self._after = before, after

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for old, new, size in self._matches():
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (old, new):
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(old, new, size))
        return [*blocks, Match(len(self._before), len(self._after), 0)]

    def _matches(self) -> Iterator[Match]:
        before, after = self._before, self._after
        old = new = 0
        while old < len(before) and new < len(after):
            if before[old] == after[new]:
                yield Match(old, new, 1)
                old, new = old + 1, new + 1
                continue
            old_end, new_end = self._next_agreement(old, new)
            change = SequenceMatcher(None, before[old:old_end], after[new:new_end])
            for a, b, size in change.get_matching_blocks():
                yield Match(old + a, new + b, size)
            old, new = old_end, new_end

    def _next_agreement(self, old: int, new: int) -> tuple[int, int]:
        before, after = self._before, self._after
        in_before: dict[tuple[Line, ...], int] = {}
        in_after: dict[tuple[Line, ...], int] = {}
        while True:
            old_run = tuple(before[old : old + AGREEMENT])
            new_run = tuple(after[new : new + AGREEMENT])
            in_before.setdefault(old_run, old)
            in_after.setdefault(new_run, new)
            # At the latest, both runs are empty.
            for run in (old_run, new_run):
                if run in in_before and run in in_after:
                    return in_before[run], in_after[run]
            old, new = old + 1, new + 1
