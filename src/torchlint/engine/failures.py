"""Reporting a file that could not be checked or fixed."""

from dataclasses import replace

from torchlint.core.diagnostics import Diagnostic
from torchlint.source.errors import Cause, SourceError, describe_bug
from torchlint.source.file import SourceFile


def as_diagnostic(error: BaseException, source: SourceFile) -> Diagnostic:
    fault = _as_source_error(error)
    diagnostic = fault.diagnostic(source.path)
    if fault.cause is not Cause.SYNTAX:
        return diagnostic
    # The parser counts the lines of the program, which in a notebook are not those of a cell.
    offset = source.offset(fault.line, fault.column)
    return replace(diagnostic, location=source.locate(offset, offset))


def _as_source_error(error: BaseException) -> SourceError:
    if isinstance(error, SourceError):
        return error
    if isinstance(error, RecursionError):
        return SourceError(Cause.TOO_DEEP, "not checked: it nests too deeply to be analysed")
    if isinstance(error, MemoryError):
        return SourceError(Cause.TOO_LARGE, "not checked: out of memory")
    return SourceError(Cause.INTERNAL, f"not checked: {describe_bug(error)}")
