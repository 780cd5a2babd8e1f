"""When the garbage collector runs: between files, where nearly all that is young is garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MOST_YOUNG_OBJECTS = 2_000_000  # about 220 MB


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause the garbage collector, for work that keeps what it makes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_collection_due() -> bool:
    return gc.get_count()[0] > MOST_YOUNG_OBJECTS


def collect_young_objects() -> None:
    """Collect young objects once memory calls for it, so that a small run never pays.

    What has outlived a collection before is code and the IR, which need no second look.
    """
    if is_collection_due():
        gc.collect(0)


@contextmanager
def collection_between_files_only() -> Iterator[None]:
    """Collect garbage only between files, in a process that ends with its run."""
    with collection_paused():
        yield
        # This makes everything old, so that nothing is due when the collector resumes.
        gc.freeze()
        gc.unfreeze()
