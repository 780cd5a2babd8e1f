"""Checking a file of cells: one that is not Python costs only itself."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchlint.core.diagnostics import Candidate, Diagnostic
from torchlint.core.limits import Limits
from torchlint.project.modules import LoadedModule, Project
from torchlint.rules.registry import Outcome
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile
from torchlint.source.magics import blank
from torchlint.source.parsing import parse


def check_cells(
    source: SourceFile, project: Project, check: Callable[[LoadedModule], Outcome]
) -> Outcome:
    """Raises SourceError unless every fault can be put down to a cell."""
    try:
        module = project.load(source)
    except SourceError as error:
        is_divisible = error.cause is Cause.SYNTAX and len(source.cell_spans()) > 1
        if not is_divisible or not (faults := dict(_faults(source, project.limits))):
            raise
    else:
        return check(module)
    try:
        module = project.load(_without(source, list(faults)))
        found, facts = check(module)
        return Outcome([*map(Candidate, faults.values()), *found], facts)
    finally:
        # Python cannot import the file, so to its importers it stays unknown.
        project.forget(source.path)


def _faults(source: SourceFile, limits: Limits) -> Iterator[tuple[tuple[int, int], Diagnostic]]:
    for (start, end), cell in zip(source.cell_spans(), source.cells_alone(), strict=True):
        try:
            parse(cell, limits)
        except SourceError as error:
            offset = min(start + cell.offset(error.line, error.column), end - 1)
            message = f"{error.message}; only this cell is skipped"
            fault = Diagnostic(error.cause.value, message, source.locate(offset, offset))
            yield (start, end), fault


def _without(source: SourceFile, broken: list[tuple[int, int]]) -> SourceFile:
    cells = {span: source.text[slice(*span)] for span in source.cell_spans()}
    unread = "\n".join([source.unread, *(cells[span] for span in broken)])
    cells |= {span: blank(cells[span]) for span in broken}
    return replace(source, text="".join(cells.values()), unread=unread)
