"""Watch a program run, and name the line behind an autograd error.

This is the only package that imports torch. It does so when tracing starts, and not before.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torchlint.core.diagnostics import Diagnostic

__all__ = ["tracing"]


@contextmanager
def tracing() -> Iterator[list[Diagnostic]]:
    """Trace the block. Each report is printed on standard error, and added to the list."""
    from torchlint.trace.session import session

    with session() as reporter:
        yield reporter.reports
