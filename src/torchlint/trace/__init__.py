"""Watch a program run: name the line behind an autograd error, and faults that raise none.

This is the only package that imports torch. It does so when tracing starts, and not before.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torchlint.core.diagnostics import Diagnostic

__all__ = ["tracing"]


@contextmanager
def tracing() -> Iterator[list[Diagnostic]]:
    """Trace the block. Each report is printed on standard error, and added to the list.

    Some verdicts wait for the end of the block.
    """
    from torchlint.trace.session import session

    with session() as running:
        yield running.reporter.reports


def load_ipython_extension(shell: object) -> None:
    from torchlint.trace import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: object) -> None:
    from torchlint.trace import notebook

    notebook.unload()
