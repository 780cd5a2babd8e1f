"""The fix loop: fixing one file in memory, and keeping only the safe fixes that prove right."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

from torchlint.core.diagnostics import Diagnostic, Edit, Fix, as_unsafe
from torchlint.core.settings import Settings
from torchlint.engine.holding import shown
from torchlint.engine.reports import Change, is_applicable
from torchlint.engine.selection import CUT_OFF, UNUSED_NOQA
from torchlint.fixes.apply import apply_fixes, breaks_syntax, compatible
from torchlint.source.decoding import decode
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile

MAX_FIX_ROUNDS = 100
# How often a file is fixed anew in search of the fixes that fail. Untried ones are left out too.
MAX_ATTEMPTS = 24

# The findings that lie in this text of the file, silenced ones included.
Find = Callable[[SourceFile], list[Diagnostic]]
# Those of a text's findings that are selected and not silenced, in reading order.
Reportable = Callable[[list[Diagnostic], SourceFile], list[Diagnostic]]


@dataclass(frozen=True, slots=True)
class _Outcome:
    data: bytes
    source: SourceFile
    left: list[Diagnostic]
    # For each of those, the positions among the first findings of those that it may be.
    origins: list[set[int]]


def fix_file(
    data: bytes,
    source: SourceFile,
    found: list[Diagnostic],
    settings: Settings,
    find: Find,
    reportable: Reportable,
) -> tuple[list[Diagnostic], Change | None]:
    """What is left to report, and the change. Raises SourceError if a fix breaks the syntax.

    `data` decodes to `source`, whose findings are `found`.
    """
    first = reportable(found, source)
    untouched = _Outcome(data, source, first, [{position} for position in range(len(first))])

    def attempt(skipped: set[int]) -> _Outcome:
        """Fix all but these of the first findings, until nothing changes."""
        now, starts = untouched, [(at, at) for at in _starts(first, source)]
        for _ in range(MAX_FIX_ROUNDS):
            wanted = (
                each
                for each, origins in zip(now.left, now.origins, strict=True)
                if is_applicable(each, settings) and origins.isdisjoint(skipped)
            )
            fixes = compatible(_whole(d.fix, now.source, settings) for d in wanted if d.fix)
            if not fixes:
                # LibCST accepts more than Python does, such as a keyword argument given twice.
                if breaks_syntax(source, now.source):
                    raise _faulty_fix("does not compile")
                return now
            fixed = apply_fixes(now.data, now.source, fixes)
            current = decode(source.path, fixed)
            try:
                found_now = find(current)
            except SourceError as error:
                raise _faulty_fix("does not parse") from error
            if broken_cells(found_now) > broken_cells(found):
                raise _faulty_fix("does not parse")
            left = reportable(found_now, current)
            starts = _moved(starts, (edit for fix in fixes for edit in fix.edits))
            now = _Outcome(fixed, current, left, _origins(first, starts, left, current))
        raise _faulty_fix("never settles")

    fixable = [position for position, each in enumerate(first) if is_applicable(each, settings)]
    kept: set[int] = set()
    best, groups = untouched, [fixable]
    for _ in range(MAX_ATTEMPTS):
        if not groups:
            break
        group = groups.pop()
        chosen = kept.union(group)
        outcome = attempt(set(fixable) - chosen)
        if settings.unsafe_fixes or _is_cure(outcome, chosen):
            best, kept = outcome, chosen
        elif len(group) > 1:
            groups += [group[len(group) // 2 :], group[: len(group) // 2]]
    left = [as_unsafe(each) for each in best.left]
    if best.data == data:
        return left, None
    # One fix may cure several findings, and an unsafe one may bring another to light.
    count = max(len(shown(first)) - len(shown(left)), len(kept))
    return left, Change(data, best.data, count, shown(first))


def _is_cure(outcome: _Outcome, chosen: set[int]) -> bool:
    """Whether the chosen findings are gone, and no other has appeared."""
    return all(
        origins - chosen or each.code in (CUT_OFF, UNUSED_NOQA) or not shown([each])
        for each, origins in zip(outcome.left, outcome.origins, strict=True)
    )


def _whole(fix: Fix, source: SourceFile, settings: Settings) -> Fix:
    """A fix with its cleanup, if unsafe edits are wanted."""
    if not fix.cleanup or not settings.unsafe_fixes:
        return fix
    edits = source.fitted(tuple(sorted((*fix.edits, *fix.cleanup))))
    return replace(fix, edits=edits) if all(map(source.can_edit, edits)) else fix


def _starts(found: list[Diagnostic], source: SourceFile) -> list[int]:
    return [source.span(each.location)[0] for each in found]


def _moved(ranges: list[tuple[int, int]], made: Iterable[Edit]) -> list[tuple[int, int]]:
    """Ranges of offsets after these edits. An offset within an edit may be anywhere in its text."""
    edits = sorted(made)
    starts = [edit.start for edit in edits]
    shifts = [0, *accumulate(len(edit.text) - edit.end + edit.start for edit in edits)]

    def move(offset: int, is_end: bool) -> int:
        count = bisect_right(starts, offset)
        if not count or offset > (edit := edits[count - 1]).end:
            return offset + shifts[count]
        return edit.end + shifts[count] if is_end else edit.start + shifts[count - 1]

    return [(move(start, False), move(end, True)) for start, end in ranges]


def _origins(
    first: list[Diagnostic],
    starts: list[tuple[int, int]],
    left: list[Diagnostic],
    source: SourceFile,
) -> list[set[int]]:
    """Messages name lines, which move, so a finding is known again by its code and its start."""
    positions = defaultdict(set)
    for position, (each, (start, end)) in enumerate(zip(first, starts, strict=True)):
        for offset in range(start, end + 1):
            positions[each.code, offset].add(position)
    return [positions[each.code, at] for each, at in zip(left, _starts(left, source), strict=True)]


def broken_cells(found: list[Diagnostic]) -> int:
    return sum(diagnostic.code == Cause.SYNTAX.value for diagnostic in found)


def _faulty_fix(fault: str) -> SourceError:
    return SourceError(Cause.NOT_FIXED, f"not fixed: the result {fault} (a bug in torchlint)")
