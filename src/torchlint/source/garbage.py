"""Keeping the garbage collector from going over trees and the IR, which hold no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1_000_000


@contextmanager
def collection_paused() -> Iterator[None]:
    """All that a file's analysis leaves behind is then still young when the collector next runs."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_only_young_objects() -> None:
    """For a process that ends with its run. What outlives a file is the IR of imported modules."""
    gc.set_threshold(gc.get_threshold()[0], _NEVER, _NEVER)
