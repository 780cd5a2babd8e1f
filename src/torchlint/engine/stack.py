"""Room for deep recursion, which the parser, the lowering and the interpreter all need."""

import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

T = TypeVar("T")

# Reserved, not used, until recursion reaches it. Windows allows less than 256 MiB.
STACK_BYTES = 250 << 20
# Before Python 3.11 each frame takes C stack too. This leaves over 4 KiB for every one.
RECURSION_LIMIT = 60_000


class _DeepThread(threading.Thread):
    """A thread whose stack has STACK_BYTES."""


def _call(work: Callable[[], T]) -> T:
    return work()


# CPython keeps frames in small chunks and unmaps each as soon as it is empty, so deep recursion
# keeps calling the kernel. A frame just over a power of two leaves half a large chunk for the rest.
_in_large_frame = FunctionType(_call.__code__.replace(co_stacksize=2**20 + 64), {})


def on_deep_stack(work: Callable[[], T]) -> T:
    """`work()`, on a thread whose stack is large. The caller waits, and can be interrupted.

    A new thread starts with a cold stack and heap, so a loop over files is best put on one too.
    """
    if isinstance(threading.current_thread(), _DeepThread):
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(_in_large_frame(work))
        except BaseException as error:
            errors.append(error)

    # A daemon, so that Ctrl-C does not wait for it.
    thread = _DeepThread(target=run, name="torchlint", daemon=True)
    usual_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_limit, RECURSION_LIMIT))
    usual_size = threading.stack_size(STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(usual_size)
    thread.join()
    # Not after an interrupt: lowering the limit under a thread that is still deep is fatal.
    sys.setrecursionlimit(usual_limit)
    if errors:
        raise errors[0]
    return results[0]
