"""What the dotted names in a project's files may stand for.

A safe fix relies on nobody using a name, so this errs towards finding a use. `project/imports.py`
picks the one file that the analysis follows; here an import means every file that it could.
"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, partial
from math import inf
from typing import NamedTuple

from torchlint.core.cancellation import stop_if_cancelled
from torchlint.project.imports import LIBRARIES
from torchlint.project.index.outline import ANY_NAME, Keywords, Outline, Outlines, UseKind
from torchlint.project.index.texts import Texts
from torchlint.project.index.words import STAR
from torchlint.project.layout import module_name

FOREIGN = sys.stdlib_module_names | LIBRARIES | {"torch"}
# More than any real name has. A name that is defined by a longer form of itself grows forever.
MOST_PARTS = 16


class Meaning(NamedTuple):
    path: str  # of one of the project's files, or empty for a name from outside
    name: str  # dotted, and within that file. Empty for the module itself.


class Use(NamedTuple):
    path: str
    line: int  # in a notebook, of all its code
    name: str
    kind: UseKind
    keywords: Keywords


class Index:
    """Reads a file only when a question may concern it."""

    def __init__(self, texts: Texts, outlines: Outlines) -> None:
        self.texts = texts
        self._outlines = outlines
        self.outline = cache(self._outline)
        self.holding = cache(texts.holding)
        self.uses_through = cache(self._uses_through)
        self.assignments_to = cache(self._assignments_to)
        self.imported_files = cache(self._imported_files)
        self.reached_from = cache(self._reached_from)
        self._spellings = cache(self._find_spellings)
        self._modules = cache(self._find_modules)

    def uses_of_module(self, path: str) -> list[Use]:
        """Where files name this module, or something through it. Names are those in the module."""
        uses = list(self.uses_through(module_name(path)).get(path, ()))
        if os.path.basename(path) == "__init__.py":
            # `from . import x` does not spell the package's name.
            inside = os.path.join(os.path.dirname(path), "")
            uses += [
                Use(other, line, meaning.name, kind, ())
                for other in self.texts.paths
                if other.startswith(inside) and self._may_import_package(other, inside)
                for name, kind, _, line in self.outline(other).uses
                if kind == "import" and name.startswith(".") and "." not in name.lstrip(".")
                for meaning in self._imported(other, name)
                if meaning.path == path
            ]
        return uses

    def _may_import_package(self, path: str, package: str) -> bool:
        """Whether a file in it has a `from` with enough dots to get there, and no name."""
        dots = path.count(os.sep, len(package)) + 1
        source = self.texts.source(path)
        pattern = rf"from(?:[\s\\]*\.){{{dots}}}[\s\\]*import"
        return bool(re.search(pattern, source.text + source.unread))

    def subclasses(self, path: str, name: str) -> set[Meaning]:
        found: set[Meaning] = set()
        pending = [Meaning(path, name)]
        for base in pending:
            uses = self.uses_through(base.name).get(base.path, ())
            for other in {use.path for use in uses if use.kind == "subclass"}:
                for subclass, bases in self.outline(other).classes:
                    if (child := Meaning(other, subclass)) not in found:
                        if any(base in self.meanings(other, chain) for chain in bases):
                            found.add(child)
                            pending.append(child)
        return found

    def _outline(self, path: str) -> Outline:
        stop_if_cancelled()
        return self._outlines.of(self.texts.source(path))

    def _uses_through(self, word: str) -> dict[str, list[Use]]:
        """The uses of dotted names that have `word` as a part, by the file that each name is in."""
        spellings = self._spellings(word)
        found = defaultdict(list)
        for path in sorted(set().union(*map(self.holding, spellings))):
            outline = self.outline(path)
            roots = {
                variable
                for variable, names in outline.bindings.items()
                if any(not spellings.isdisjoint(name.split(".")) for name in names)
            }
            for chain, kind, keywords, line in outline.uses:
                parts = chain.split(".")
                if parts[0] in roots or not spellings.isdisjoint(parts):
                    given = tuple((keyword, value) for keyword, value in keywords)
                    for home, name in sorted(self.meanings(path, chain, kind == "import")):
                        found[home].append(Use(path, line, name, kind, given))
        return found

    def _assignments_to(self, word: str) -> list[Use]:
        """Stores to outside names that end in `word`. Few files that hold it can make one."""
        name = re.escape(word)
        target = re.compile(
            rf"\.\s*{name}[\s\\]*(?:[=,:)\]]|in\b)|[\"']{name}[\"']|\bdel\b.*{name}"
        )
        sources = map(self.texts.source, sorted(self.holding(word)))
        return [
            Use(path, line, meaning.name, kind, ())
            for path in (each.path for each in sources if target.search(each.text + each.unread))
            for chain, kind, _, line in self.outline(path).uses
            if kind == "assign" and chain.endswith(f".{word}")
            for meaning in self.meanings(path, chain)
            if not meaning.path
        ]

    def _find_spellings(self, word: str) -> set[str]:
        """The word, and the other names that files give to something of that name."""
        found, pending = {word}, [word]
        for spelling in pending:
            for path in self.holding(spelling):
                for variable, names in self.outline(path).bindings.items():
                    if variable not in found:
                        if any(name.rpartition(".")[2] == spelling for name in names):
                            found.add(variable)
                            pending.append(variable)
        return found

    def meanings(
        self, path: str, chain: str, is_import: bool = False, most_stars: float = inf
    ) -> set[Meaning]:
        """All that a name passes through, as one module takes it from the next.

        The star imports of a module that has more than `most_stars` are left out.
        """
        inside = partial(self._inside, most_stars)
        pending = list(self._imported(path, chain) if is_import else inside(path, chain))
        found = set(pending)
        for home, name in pending:
            if home and name and name.count(".") < MOST_PARTS:
                further = set(inside(home, name)) - found
                found |= further
                pending += further
        return found

    def _inside(self, most_stars: float, path: str, chain: str) -> Iterator[Meaning]:
        root, dot, rest = chain.partition(".")
        if root == ANY_NAME or not (path in self.holding(root) or path in self.holding(STAR)):
            return
        outline = self.outline(path)
        for name in outline.bindings.get(root, ()):
            yield from self._imported(path, name + dot + rest)
        if root in outline.definitions:
            yield Meaning(path, chain)
        elif root not in outline.bindings:
            stars = outline.bindings.get(ANY_NAME, ())
            for star in stars if len(stars) <= most_stars else ():
                found = self._imported(path, star.removesuffix(ANY_NAME) + chain)
                # Not the packages on the way: their own star imports would lengthen it forever.
                yield from (m for m in found if not m.path or len(m.name) <= len(chain))

    def _imported(self, importer: str, dotted: str) -> Iterator[Meaning]:
        name = dotted.lstrip(".")
        level, parts, folder = len(dotted) - len(name), name.split("."), os.path.dirname(importer)
        if not level and not self._is_own(importer, parts[0]):
            yield Meaning("", dotted)
        # In `from .a import b`, the package that the dots stand for is not asked for anything.
        for count in range(0 if level and len(parts) == 1 else 1, len(parts) + 1):
            for path in self._modules(folder, level, tuple(parts[:count])):
                yield Meaning(path, ".".join(parts[count:]))
        if level and len(parts) > 1 and not self._modules(folder, level, (parts[0],)):
            yield from (Meaning(path, name) for path in self._modules(folder, level, ()))

    def _is_own(self, importer: str, package: str) -> bool:
        """Whether a module of the project hides any installed one of that name."""
        folder = os.path.dirname(importer)
        return package not in FOREIGN and any(
            path != importer and _is_searched(os.path.dirname(stem), folder)
            for stem, path in self._by_name.get(package, ())
        )

    def _find_modules(self, folder: str, level: int, parts: tuple[str, ...]) -> list[str]:
        if level:
            stem = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))
            choices = (os.path.join(stem, "__init__.py"), f"{stem}.py")
            return [path for path in choices if path in self.texts.paths]
        ending = os.sep + os.path.join(*parts)
        bases = {
            path: stem.removesuffix(ending)
            for stem, path in self._by_name.get(parts[-1], ())
            if stem.endswith(ending)
        }
        near = [path for path, base in bases.items() if _is_searched(base, folder)]
        if parts[0] in FOREIGN:
            return [
                p for p in near if os.path.join(bases[p], "__init__.py") not in self.texts.paths
            ]
        # With no such file nearby, something must have put another folder on the path.
        return near or list(bases)

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        """The modules of each name: the path that an import spells, and the file."""
        found = defaultdict(list)
        for path in self.texts.paths:
            stem = os.path.splitext(path)[0].removesuffix(os.sep + "__init__")
            found[module_name(path)].append((stem, path))
        return found

    def _imported_files(self, path: str) -> set[str]:
        names = self.outline(path).imports
        return {home for name in names for home, _ in self._imported(path, name) if home}

    def _reached_from(self, importers: tuple[str, ...]) -> set[str]:
        """These files and all that they import, directly or not."""
        found, pending = set(importers), list(importers)
        for path in pending:
            further = self.imported_files(path) - found
            found |= further
            pending += further
        return found


def _is_searched(base: str, folder: str) -> bool:
    """Whether a program in `folder` is likely to have `base` on its path."""
    return os.path.join(folder, "").startswith(base.removesuffix(os.sep + "src") + os.sep)
