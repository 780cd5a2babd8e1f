"""Starting and ending a trace. A process has one at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torchlint.trace.reporter import Reporter

_running: list[Reporter] = []


@contextmanager
def session() -> Iterator[Reporter]:
    if _running:
        yield _running[0]
        return
    reporter = Reporter()
    with ExitStack() as undo:
        _running.append(reporter)
        undo.callback(_running.clear)
        try:
            # With a torch that lacks something, the program runs untraced.
            from torchlint.trace.compiler import hide_from_compiler
            from torchlint.trace.interception import intercepted
            from torchlint.trace.observer import Observer

            hide_from_compiler()
            undo.enter_context(intercepted(Observer(reporter)))
        except Exception as error:
            reporter.apologise(error)
        yield reporter
