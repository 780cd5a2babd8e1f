"""The findings cache, in memory, so that a save does not analyse every open buffer again."""

from collections.abc import Callable
from typing import TypeVar

from torchlint.project.store import Store

T = TypeVar("T")


class MemoryStore(Store):
    def __init__(self) -> None:
        self._slots: dict[str, tuple[str, bytes]] = {}

    def read(self, slot: str, key: str, load: Callable[[bytes], T]) -> T | None:
        stored_key, data = self._slots.get(slot, (None, b""))
        return load(data) if stored_key == key else None

    def write(self, slot: str, key: str, dump: Callable[[], bytes]) -> None:
        self._slots[slot] = key, dump()
