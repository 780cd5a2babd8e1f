"""What an imported name is sure to stand for, by way of the project's modules that pass it on."""

from collections.abc import Callable, Iterator
from functools import cache

from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.index.resolution import Meaning, NameResolver
from torchlint.project.modules import Project


class Exports(NameResolver):
    """Follows the imports that the interpreter would, and stops where an `if` or a `try` decides.

    The files on the way count as imported, so one instance serves the check of one file.
    """

    def __init__(self, project: Project) -> None:
        self._project, self.outline = project, project.top_level
        self._found: Callable[..., Meaning | None] = cache(self.definition)

    def imported(self, importer: str, dotted: str) -> Meaning | None:
        """What an imported name, or a chain of its attributes, stands for."""
        return self._found(importer, dotted, True, MOST_STAR_IMPORTS)

    def member(self, path: str, chain: str) -> Meaning | None:
        """What a variable at a file's top level, or a chain of its attributes, stands for."""
        return self._found(path, chain, False, MOST_STAR_IMPORTS)

    def _modules(self, importer: str, level: int, parts: tuple[str, ...]) -> list[str]:
        path = self._project.find_module(importer, ".".join(parts), level)
        return [path] if path else []

    def _is_outside(self, importer: str, parts: list[str]) -> bool:
        counts = range(max(len(parts) - 1, 1), 0, -1)
        return not any(self._modules(importer, 0, tuple(parts[:count])) for count in counts)

    def _defines(self, path: str, name: str) -> bool:
        """Most imports are of a class or a function, which the text shows without an outline."""
        return name in self._project.seems_to_define(path) or super()._defines(path, name)

    def _may_bind(self, path: str, name: str) -> bool:
        return True

    def _starred(self, path: str, stars: list[str], chain: str) -> Iterator[Meaning]:
        """A library may not have the name, so its star imports give none."""
        if not chain.startswith("_"):
            yield from (found for found in super()._starred(path, stars, chain) if found.path)
