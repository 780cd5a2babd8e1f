"""The resolver: following a dotted name from one file's outline to the next, lowering none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from math import inf
from typing import NamedTuple

from torchlint.project.index.outline import ANY_NAME, Outline

# More than any real name has. A name that is defined by a longer form of itself grows forever.
MOST_PARTS = 16


class Meaning(NamedTuple):
    path: str  # of a file, or empty for a name from outside
    name: str  # dotted, and within that file. Empty for the module itself.


class NameResolver(ABC):
    """Its subclasses say which files an import may mean: in the project, or in a library."""

    outline: Callable[[str], Outline]
    # Whether a module counts as a meaning. If not, the last part of a name is always a member.
    _names_modules = False

    @abstractmethod
    def _modules(self, importer: str, level: int, parts: tuple[str, ...]) -> list[str]:
        """The files that an import may mean, by its level and the parts of its name."""

    @abstractmethod
    def _is_outside(self, importer: str, parts: list[str]) -> bool: ...

    @abstractmethod
    def _may_bind(self, path: str, name: str) -> bool:
        """Whether a file's text holds the name or a star import, so that it is worth parsing."""

    def meanings(
        self,
        path: str,
        chain: str,
        is_import: bool = False,
        most_stars: float = inf,
        through: Container[str] | None = None,
    ) -> Iterator[Meaning]:
        """All that a name passes through as one module takes it from the next, the likeliest first.

        The star imports of a module that has more than `most_stars` are left out. With `through`,
        only those other files are read.
        """
        seen = set()
        pending = [self._imported(path, chain) if is_import else self._in(path, chain, most_stars)]
        while pending:
            if (found := next(pending[-1], None)) is None:
                pending.pop()
            elif found not in seen:
                seen.add(found)
                yield found
                is_read = found.path and (through is None or found.path in through)
                if is_read and found.name and found.name.count(".") < MOST_PARTS:
                    pending.append(self._in(*found, most_stars))

    def definition(
        self, path: str, chain: str, is_import: bool = False, most_stars: float = inf
    ) -> Meaning | None:
        """The first meaning that is from outside, or that its file does not import in turn."""
        for found in self.meanings(path, chain, is_import, most_stars):
            if not found.path or self._defines(found.path, found.name.partition(".")[0]):
                return found
        return None

    def _defines(self, path: str, name: str) -> bool:
        if not self._may_bind(path, name):
            return False
        outline = self.outline(path)
        return name in outline.definitions and name not in outline.bindings

    def _in(self, path: str, chain: str, most_stars: float) -> Iterator[Meaning]:
        root, dot, rest = chain.partition(".")
        if root == ANY_NAME or not self._may_bind(path, root):
            return
        outline = self.outline(path)
        for name in outline.bindings.get(root, ()):
            yield from self._imported(path, name + dot + rest)
        stars = outline.bindings.get(ANY_NAME, [])
        if root in outline.definitions:
            yield Meaning(path, chain)
        elif root not in outline.bindings and len(stars) <= most_stars:
            yield from self._starred(path, stars, chain)

    def _starred(self, path: str, stars: list[str], chain: str) -> Iterator[Meaning]:
        for star in stars:
            found = self._imported(path, star.removesuffix(ANY_NAME) + chain)
            # Not the packages on the way: their own star imports would lengthen it forever.
            yield from (each for each in found if not each.path or len(each.name) <= len(chain))

    def _imported(self, importer: str, dotted: str) -> Iterator[Meaning]:
        """A submodule comes before its package, which may be long."""
        name = dotted.lstrip(".")
        level, parts = len(dotted) - len(name), name.split(".")
        if not level and self._is_outside(importer, parts):
            yield Meaning("", dotted)
        for count in range(len(parts) if self._names_modules else len(parts) - 1, 0, -1):
            for path in self._modules(importer, level, tuple(parts[:count])):
                yield Meaning(path, ".".join(parts[count:]))
        # In `from .a import b`, the package that the dots stand for is not asked for anything.
        if level and (len(parts) == 1 or not self._modules(importer, level, (parts[0],))):
            yield from (Meaning(path, name) for path in self._modules(importer, level, ()))
