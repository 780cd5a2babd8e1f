"""A line on the terminal that names the file being checked, and leaves no trace."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from torchlint.output.text import display_path, printable

ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[int, int, str], None]]:
    """Gives a function to call with how many files are done, how many there are, and the next."""
    is_wanted = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    is_shown = False

    def show(done: int, total: int, path: str) -> None:
        nonlocal is_shown
        if is_wanted:
            head, name = f"Checking {done + 1}/{total}: ", printable(display_path(path))
            # A line that wraps cannot be erased.
            room = max(shutil.get_terminal_size().columns - len(head) - 1, 1)
            click.echo(ERASE_LINE + head + name[-room:], nl=False, err=True, color=True)
            is_shown = True

    try:
        yield show
    finally:
        if is_shown:
            click.echo(ERASE_LINE, nl=False, err=True, color=True)
