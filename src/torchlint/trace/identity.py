"""Notes on tensors and modules, kept by identity and only for as long as those live."""

from typing import Any, Generic, TypeVar
from weakref import WeakSet, ref

V = TypeVar("V")


class IdentityMap(Generic[V]):
    """Several times quicker to read than torch's WeakIdKeyDictionary."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[ref[Any], V]] = {}
        _maps.add(self)

    def __bool__(self) -> bool:
        return bool(self._items)

    def __contains__(self, key: object) -> bool:
        return id(key) in self._items

    def __getitem__(self, key: object) -> V:
        return self._items[id(key)][1]

    def __setitem__(self, key: object, value: V) -> None:
        items, address = self._items, id(key)
        items[address] = ref(key, lambda _: items.pop(address, None)), value

    def get(self, key: object) -> V | None:
        item = self._items.get(id(key))
        return None if item is None else item[1]

    def pop(self, key: object) -> V | None:
        item = self._items.pop(id(key), None)
        return None if item is None else item[1]

    def items(self) -> list[tuple[Any, V]]:
        pairs = ((key(), value) for key, value in list(self._items.values()))
        return [pair for pair in pairs if pair[0] is not None]

    def clear(self) -> None:
        self._items.clear()


_maps: WeakSet[IdentityMap[Any]] = WeakSet()


def take_notes(key: object) -> list[tuple[IdentityMap[Any], Any]]:
    """Remove all notes on the object, and with them the tracer's weak references to it."""
    return [(notes, notes.pop(key)) for notes in list(_maps) if key in notes]


def drop_all_notes() -> None:
    for notes in list(_maps):
        notes.clear()
