"""Which parts of other files an analysis has read, so that an edit elsewhere spares its result.

A part is a function's body, named by the `end` of its node, or a whole file, named by the `end` of
its module or by its path. Two files can have the same offset, which only costs a needless run.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeVar

Reads = set[int | str]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_current = ContextVar[Reads]("reads", default=set())  # noqa: B039  (nothing looks at the default)
_memo_clearers: list[Callable[[], None]] = []


@contextmanager
def recording() -> Iterator[Reads]:
    """What is read meanwhile. It counts for an outer recording only if it is passed to `note`."""
    token = _current.set(set())
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def note(parts: Iterable[int | str]) -> None:
    _current.get().update(parts)


def recorded(*fields: str) -> Callable[[type[T]], type[T]]:
    """Makes any use of these slots of a node count as a read, so that no code has to say so."""

    def watching(slot: Any) -> property:
        get, current = slot.__get__, _current.get

        def read(node: Any) -> Any:
            current().add(node.end)
            return get(node)

        return property(read, slot.__set__)

    def decorate(kind: type[T]) -> type[T]:
        for name in fields:
            setattr(kind, name, watching(getattr(kind, name)))
        return kind

    return decorate


def memoized(size: int) -> Callable[[Callable[[K], T]], Callable[[K], T]]:
    """`lru_cache` for a function of syntax. Each call counts as reading what the first did."""

    def decorate(function: Callable[[K], T]) -> Callable[[K], T]:
        @lru_cache(size)
        def first(key: K) -> tuple[T, Reads]:
            with recording() as parts:
                return function(key), parts

        _memo_clearers.append(first.cache_clear)

        @wraps(function)
        def call(key: K) -> T:
            result, parts = first(key)
            _current.get().update(parts)
            return result

        return call

    return decorate


def clear_memos() -> None:
    """Empty the caches of `memoized`, which keep the syntax that they were asked about alive."""
    for clear in _memo_clearers:
        clear()
