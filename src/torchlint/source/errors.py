"""The reasons for which a file is left alone."""

import os
from enum import Enum

from torchlint.core.diagnostics import Diagnostic, Location


class Cause(Enum):
    SYNTAX = "TL001"
    ENCODING = "TL002"
    UNREADABLE = "TL003"
    TOO_LARGE = "TL004"
    TOO_DEEP = "TL005"
    INTERNAL = "TL006"
    NOT_FIXED = "TL007"
    NOTEBOOK = "TL008"


class SourceError(Exception):
    """A file cannot be checked or fixed. The run reports it on one line and goes on."""

    def __init__(self, cause: Cause, message: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause, message, line, column)
        self.cause = cause
        self.message = " ".join(message.split())
        self.line = line
        self.column = column

    def diagnostic(self, path: str) -> Diagnostic:
        location = Location(path, self.line, self.column, self.line, self.column)
        return Diagnostic(self.cause.value, self.message, location)


def describe_bug(error: BaseException) -> str:
    place, traceback = "", error.__traceback__
    while traceback is not None:
        place = f"{os.path.basename(traceback.tb_frame.f_code.co_filename)}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    detail = " ".join(str(error)[:200].split())
    return f"a bug in torchlint ({type(error).__name__} at {place}: {detail})"
