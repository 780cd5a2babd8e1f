"""Ending a check from another thread, at a point where nothing is left half done."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_request: ContextVar[Event | None] = ContextVar("request", default=None)


class Cancelled(KeyboardInterrupt):
    """Like an interrupt, it is never reported as a failure of the file."""


@contextmanager
def cancellable(request: Event) -> Iterator[None]:
    """Once `request` is set, the work that this thread does inside raises Cancelled."""
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)


def stop_if_cancelled() -> None:
    if (request := _request.get()) and request.is_set():
        raise Cancelled
