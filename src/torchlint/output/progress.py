"""A progress bar that appears on a terminal once a run has proved slow, and leaves no trace."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click

DELAY = 1.5  # seconds
ERASE_LAST_LINE = "\x1b[A\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how many steps are done and how many there are."""
    is_wanted = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    due = time.monotonic() + DELAY
    bar = None

    def show(done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            if not is_wanted or done == total or time.monotonic() < due:
                return
            cleanup.callback(click.echo, ERASE_LAST_LINE, nl=False, err=True, color=True)
            bar = click.progressbar(length=100, label="Checking", show_eta=False, file=sys.stderr)
            cleanup.enter_context(bar)
        # --fix may take another pass, which starts again from nothing.
        bar.pos = 100 * done // total
        bar.render_progress()

    with ExitStack() as cleanup:
        yield show
