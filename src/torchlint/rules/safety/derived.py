"""What is worked out once for a finished journal, and goes when the journal does."""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from torchlint.analysis.model.events import Journal

T = TypeVar("T")
_KEPT: WeakKeyDictionary[Journal, dict[object, Any]] = WeakKeyDictionary()


def derived(journal: Journal, build: Callable[[Journal], T]) -> T:
    """The result must not refer to the journal."""
    kept = _KEPT.setdefault(journal, {})
    if build not in kept:
        kept[build] = build(journal)
    return cast(T, kept[build])
