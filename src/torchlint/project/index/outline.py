"""What the index knows of one file, from its text alone."""

import json
from dataclasses import dataclass, field, fields
from typing import Literal

from torchlint.project.store import Store, digest
from torchlint.source.file import SourceFile

# "test" is an annotation or the class in a type test, and "read" is any other mention.
UseKind = Literal["import", "call", "subclass", "assign", "test", "read"]
# "own-store" is a method's store to its own object, and "store" is one to any other.
AttributeKind = Literal["store", "own-store", "call", "read"]
# A call's keywords, each with the `repr` of its value if that is a literal, and otherwise "".
Keywords = tuple[tuple[str, str], ...]
# In a list of names, one that is computed or that a star import takes.
ANY_NAME = "*"


@dataclass(frozen=True, slots=True)
class Outline:
    """Scopes are not told apart. An imported name starts with the dots of a relative import."""

    # The dotted names that a variable may stand for. ANY_NAME has those of the star imports.
    bindings: dict[str, list[str]] = field(default_factory=dict)
    # A dotted name as it is written, what is done with it, and the first line that does that.
    uses: list[tuple[str, UseKind, Keywords, int]] = field(default_factory=list)
    # Each class, with its bases as they are written.
    classes: list[tuple[str, list[str]]] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)  # of functions and classes
    attributes: dict[AttributeKind, list[str]] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)  # that are read
    top_level: list[str] = field(default_factory=list)  # the names that it defines or assigns there
    # Those that it imports there, or that are aliases of such, each with the dotted name that it is
    # sure to stand for, if any. ANY_NAME has the star imports, the last one first.
    exports: dict[str, list[str]] = field(default_factory=dict)
    has_main_guard: bool = False
    looks_up: bool = False  # it reads an item or an attribute under a computed name

    @property
    def imports(self) -> list[str]:
        return [name for name, kind, _, _ in self.uses if kind == "import"]

    def for_importers(self) -> "Outline":
        """The top level alone. A name that several statements may bind counts as defined there."""
        bindings = {variable: names for variable, names in self.exports.items() if names}
        return Outline(bindings, definitions=[*self.top_level, *self.exports])

    def dump(self) -> bytes:
        return json.dumps([getattr(self, part.name) for part in fields(self)]).encode()

    @classmethod
    def load(cls, data: bytes) -> "Outline":
        return cls(*json.loads(data))


class Outlines:
    """Outlines by content, so that each text is parsed once, in this run or an earlier one."""

    def __init__(self, store: Store | None = None) -> None:
        self.store = store
        self._latest: dict[str, tuple[str, Outline]] = {}

    def of(self, source: SourceFile) -> Outline:
        key = digest(f"{source.text}\0{source.unread}")
        if self._latest.get(source.path, ("",))[0] != key:
            self._latest[source.path] = key, self._read(source, key)
        return self._latest[source.path][1]

    def _read(self, source: SourceFile, key: str) -> Outline:
        slot = f"outline {source.path}"
        if self.store and (stored := self.store.read(slot, key, Outline.load)):
            return stored
        from torchlint.project.index.outlining import make_outline

        outline = make_outline(source)
        if self.store:
            self.store.write(slot, key, outline.dump)
        return outline
