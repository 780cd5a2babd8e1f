"""`--add-noqa`: a change that puts a comment on the line of each finding."""

import ast
from dataclasses import replace
from functools import partial

from torchlint.core.diagnostics import Diagnostic, Fix
from torchlint.engine.reports import Change, Report, fingerprint, reading_order
from torchlint.engine.selection import UNCHECKED_FILES, UNUSED_NOQA
from torchlint.engine.stack import on_deep_stack
from torchlint.fixes.apply import apply_fixes
from torchlint.source.decoding import decode, read_bytes
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile
from torchlint.source.python_ast import parse_ast
from torchlint.source.suppression import Suppressions


def silence(report: Report) -> Report:
    """Nothing is written. What was not checked is still reported, and an unused comment is not."""
    target = report.target
    found = [d for d in report.diagnostics if d.code != UNUSED_NOQA]
    failures = [d for d in found if d.code.startswith(UNCHECKED_FILES)]
    findings = [d for d in found if not d.code.startswith(UNCHECKED_FILES)]
    if not findings:
        return replace(report, diagnostics=tuple(found))
    try:
        before = target.content or read_bytes(target.path, target.settings.limits)
        if fingerprint(before) != report.checked:
            raise SourceError(Cause.NOT_FIXED, "not silenced: the file changed while being checked")
        after = on_deep_stack(partial(with_noqa, target.path, before, findings))
    except SourceError as error:
        if error.cause.value in target.settings.codes:
            found.append(error.diagnostic(target.path))
        return replace(report, diagnostics=tuple(sorted(found, key=reading_order)))
    change = Change(before, after, len(findings), tuple(found))
    return replace(report, diagnostics=tuple(failures), change=change)


def with_noqa(path: str, data: bytes, found: list[Diagnostic]) -> bytes:
    source = decode(path, data)
    edits = Suppressions(source).silencing(found)
    commented = apply_fixes(data, source, [Fix("Add noqa", tuple(edits), safe=True)])
    result = decode(path, commented)
    is_same = [*map(_meaning, result.cells_alone())] == [*map(_meaning, source.cells_alone())]
    if not is_same or any(map(Suppressions(result).remainder, found)):
        raise SourceError(Cause.NOT_FIXED, "not silenced: a line has no safe place for a comment")
    return commented


def _meaning(source: SourceFile) -> str | None:
    tree = parse_ast(source.text)
    return ast.dump(tree) if tree else None
