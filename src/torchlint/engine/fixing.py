"""The fix loop: fixing one file in memory until nothing changes."""

from collections.abc import Callable

from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import Settings
from torchlint.engine.holding import shown
from torchlint.engine.reports import Change, is_applicable
from torchlint.fixes.apply import apply_fixes, breaks_syntax, compatible
from torchlint.source.decoding import decode
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile

MAX_FIX_ROUNDS = 100

# The findings that lie in this text of the file, silenced ones included.
Find = Callable[[SourceFile], list[Diagnostic]]
# Those of a text's findings that are selected and not silenced, in reading order.
Reportable = Callable[[list[Diagnostic], SourceFile], list[Diagnostic]]


def fix_file(
    data: bytes,
    source: SourceFile,
    found: list[Diagnostic],
    settings: Settings,
    find: Find,
    reportable: Reportable,
) -> tuple[list[Diagnostic], Change | None]:
    """What is left to report, and the change. A failure in any round discards them all.

    `data` decodes to `source`, whose findings are `found`.
    """
    diagnostics = reportable(found, source)
    fixed, current, left = data, source, diagnostics
    for _ in range(MAX_FIX_ROUNDS):
        fixes = compatible(d.fix for d in left if d.fix and is_applicable(d, settings))
        if not fixes:
            break
        fixed = apply_fixes(fixed, current, fixes)
        current = decode(source.path, fixed)
        try:
            found_now = find(current)
        except SourceError as error:
            raise _faulty_fix("does not parse") from error
        if broken_cells(found_now) > broken_cells(found):
            raise _faulty_fix("does not parse")
        left = reportable(found_now, current)
    else:
        raise _faulty_fix("never settles")
    if fixed == data:
        return diagnostics, None
    # LibCST accepts more than Python does, such as a keyword argument given twice.
    if breaks_syntax(source, current):
        raise _faulty_fix("does not compile")
    # One fix may cure several findings, and may bring to light one that nobody had counted.
    promised = sum(is_applicable(diagnostic, settings) for diagnostic in diagnostics)
    count = max(len(shown(diagnostics)) - len(shown(left)), promised)
    return left, Change(data, fixed, count, shown(diagnostics))


def broken_cells(found: list[Diagnostic]) -> int:
    return sum(diagnostic.code == Cause.SYNTAX.value for diagnostic in found)


def _faulty_fix(fault: str) -> SourceError:
    return SourceError(Cause.NOT_FIXED, f"not fixed: the result {fault} (a bug in torchlint)")
