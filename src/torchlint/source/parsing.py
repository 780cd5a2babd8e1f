"""Parsing with LibCST, which is imported only when there is something to parse."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from torchlint.core.limits import Limits
from torchlint.source.errors import Cause, SourceError
from torchlint.source.file import SourceFile

if TYPE_CHECKING:
    import libcst


@contextmanager
def collection_paused() -> Iterator[None]:
    """A tree is a great many objects without cycles, so collecting among them only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse(source: SourceFile, limits: Limits) -> "libcst.Module":
    """The tree of `source.text`. Raises SourceError if there is none."""
    import libcst

    try:
        with collection_paused():
            return libcst.parse_module(source.text)
    except libcst.ParserSyntaxError as error:
        raise SourceError(Cause.SYNTAX, f"syntax error: {error.message}") from error
