"""What the dotted names in a project's files may stand for.

A safe fix relies on nobody using a name, so this errs towards finding a use. `project/imports.py`
picks the one file that the analysis follows; here an import means every file that it could.
"""

import os
import re
import sys
from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from torchlint.core.cancellation import stop_if_cancelled
from torchlint.project.imports import LIBRARIES
from torchlint.project.index.decorated import decorated
from torchlint.project.index.outline import AttributeKind, Keywords, Outline, Outlines, UseKind
from torchlint.project.index.resolution import Meaning, NameResolver
from torchlint.project.index.texts import Texts
from torchlint.project.index.words import STAR, imports_in
from torchlint.project.layout import module_name

FOREIGN = sys.stdlib_module_names | LIBRARIES | {"torch"}
# Searching a text for these is far cheaper than outlining it.
_BASES = re.compile(r"class[\s\\]+\w+[\s\\]*[(\[]((?s:.*?))\)[\s\\]*:")
_GAP = r"(?:[\s\\(]|#.*\n)*"
_ALIASING = rf"(?:=|else){_GAP}[\w.]*"


class Use(NamedTuple):
    path: str
    line: int  # in a notebook, of all its code
    name: str
    kind: UseKind
    keywords: Keywords


class Index(NameResolver):
    """Reads a file only when a question may concern it."""

    _names_modules = True

    def __init__(self, texts: Texts, outlines: Outlines) -> None:
        self.texts = texts
        self._outlines = outlines
        self.outline = cache(self._outline)
        self.holding = cache(texts.holding)
        self.uses_through = cache(self._uses_through)
        self.assignments_to = cache(self._assignments_to)
        self.imported_files = cache(self._imported_files)
        self.seems_to_import = cache(self._seems_to_import)
        self.reached_from = cache(self._reached_from)
        self.with_attribute = cache(self._with_attribute)
        self.decorated_with = cache(self._decorated_with)
        self._spellings = cache(self._find_spellings)
        self._modules_in = cache(self._find_modules)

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

    def _with_attribute(self, word: str, name: str, kind: AttributeKind) -> set[str]:
        """Those files with the word that do this to an attribute."""
        paths = self.holding(word)
        if word == name:
            # Most files that hold `forward` only define, call or mention it, and need no outline.
            end = r"(?![ \t]*[(.])" if kind.endswith("store") else ""
            spelling = re.compile(rf"""(?:\.{_GAP}|["']){re.escape(name)}\b{end}""")
            sources = map(self.texts.source, paths)
            paths = {s.path for s in sources if spelling.search(s.text) or name in s.unread}
        return {path for path in paths if name in self.outline(path).attributes.get(kind, ())}

    def _decorated_with(self, word: str) -> set[tuple[str, str]]:
        texts = ((path, self.texts.source(path).text) for path in self.holding(word))
        return {(path, name) for path, text in texts for name in decorated(text, word)}

    def _may_import_package(self, path: str, package: str) -> bool:
        """Whether a file in it has a `from` with enough dots to get there, and no name."""
        dots = path.count(os.sep, len(package)) + 1
        pattern = rf"from(?:[\s\\]*\.){{{dots}}}[\s\\]*import"
        return bool(re.search(pattern, self._text(path)))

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

    def _text(self, path: str) -> str:
        source = self.texts.source(path)
        return f"{source.text}\n{source.unread}"

    def _outline(self, path: str) -> Outline:
        stop_if_cancelled()
        return self._outlines.of(self.texts.source(path))

    def _uses_through(self, word: str, as_base: bool = False) -> dict[str, list[Use]]:
        """The uses of dotted names that have `word` as a part, by the file that each name is in.

        With `as_base`, only the files that have it among the bases of a class are read.
        """
        spellings = self._spellings(word)
        found = defaultdict(list)
        for path in sorted(set().union(*map(self.holding, spellings))):
            bases = " ".join(_BASES.findall(self._text(path))) if as_base else ""
            if as_base and not any(spelling in bases for spelling in spellings):
                continue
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
        return [
            Use(path, line, meaning.name, kind, ())
            for path in sorted(self.holding(word))
            if target.search(self._text(path))
            for chain, kind, _, line in self.outline(path).uses
            if kind == "assign" and chain.endswith(f".{word}")
            for meaning in self.meanings(path, chain)
            if not meaning.path
        ]

    def _find_spellings(self, word: str) -> set[str]:
        """The word, and the other names that files give to something of that name."""
        found, pending = {word}, [word]
        for spelling in pending:
            name = re.escape(spelling)
            renaming = re.compile(rf"{name}{_GAP}as\b"), re.compile(rf"{_ALIASING}{name}\b(?![.(])")
            for path in self.holding(spelling):
                text = self._text(path)
                if not any(pattern.search(text) for pattern in renaming):
                    continue
                for variable, names in self.outline(path).bindings.items():
                    if variable not in found:
                        if any(name.rpartition(".")[2] == spelling for name in names):
                            found.add(variable)
                            pending.append(variable)
        return found

    def _may_bind(self, path: str, name: str) -> bool:
        return path in self.holding(name) or path in self.holding(STAR)

    def _is_outside(self, importer: str, parts: list[str]) -> bool:
        """Whether no module of the project hides an installed one of that name."""
        folder, package = os.path.dirname(importer), parts[0]
        return package in FOREIGN or not any(
            path != importer and _is_searched(os.path.dirname(stem), folder)
            for stem, path in self._by_name.get(package, ())
        )

    def _modules(self, importer: str, level: int, parts: tuple[str, ...]) -> list[str]:
        return self._modules_in(os.path.dirname(importer), level, parts)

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

    def _seems_to_import(self, path: str) -> dict[str, list[tuple[str, str]]]:
        """By a search of the text: the files that it imports, with each name and its rest there."""
        found = defaultdict(list)
        for dotted in imports_in(self._text(path)):
            for home, name in self._imported(path, dotted):
                found[home].append((dotted, name))
        return {home: names for home, names in found.items() if home}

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
