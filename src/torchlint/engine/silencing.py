"""`--add-noqa`: a change that puts a comment on the line of each finding."""

import ast
import warnings
from dataclasses import replace
from functools import partial

from torchlint.core.diagnostics import Diagnostic, Fix
from torchlint.engine.reports import Change, Report, reading_order
from torchlint.engine.selection import UNCHECKED_FILES, UNUSED_NOQA
from torchlint.engine.stack import on_deep_stack
from torchlint.fixes.apply import apply_fixes
from torchlint.source.decoding import decode, read_bytes
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile
from torchlint.source.suppression import Suppressions


def silence(report: Report) -> Report:
    """Nothing is written. An unchecked file is still reported, and an unused comment is not."""
    target = report.target
    found = [d for d in report.diagnostics if d.code != UNUSED_NOQA]
    if not found or any(diagnostic.code.startswith(UNCHECKED_FILES) for diagnostic in found):
        return replace(report, diagnostics=tuple(found))
    try:
        before = target.content or read_bytes(target.path, target.settings.limits)
        after = on_deep_stack(partial(with_noqa, target.path, before, found))
    except SourceError as error:
        if error.cause.value in target.settings.codes:
            found.append(error.diagnostic(target.path))
        return replace(report, diagnostics=tuple(sorted(found, key=reading_order)))
    return replace(report, diagnostics=(), change=Change(before, after, len(found), tuple(found)))


def with_noqa(path: str, data: bytes, found: list[Diagnostic]) -> bytes:
    source = decode(path, data)
    edits = Suppressions(source).silencing(found)
    commented = apply_fixes(data, source, [Fix("Add noqa", tuple(edits), safe=True)])
    result = decode(path, commented)
    # Nested quotes in an f-string can mislead the search for a line's end.
    if _meaning(result) != _meaning(source) or not all(map(Suppressions(result).covers, found)):
        raise SourceError(Cause.NOT_FIXED, "not silenced: a line has no safe place for a comment")
    return commented


def _meaning(source: SourceFile) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.dump(ast.parse(source.text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
