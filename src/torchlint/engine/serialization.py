"""Dataclasses as JSON. Loading builds only the classes that it is given, and runs nothing."""

import json
from collections.abc import Iterable
from dataclasses import fields
from typing import Any


class Codec:
    """Stores dataclasses whose sequences are tuples, and whose fields may hold each other."""

    def __init__(self, classes: Iterable[type]) -> None:
        self._classes = {kind.__name__: kind for kind in classes}

    def dump(self, value: object) -> bytes:
        return json.dumps(value, default=_describe, separators=(",", ":")).encode()

    def load(self, data: bytes) -> Any:
        return json.loads(data, object_hook=self._build)

    def _build(self, description: dict[str, list[object]]) -> object:
        [(name, values)] = description.items()
        return self._classes[name](*(tuple(v) if isinstance(v, list) else v for v in values))


def _describe(value: Any) -> dict[str, list[object]]:
    return {type(value).__name__: [getattr(value, field.name) for field in fields(value)]}
