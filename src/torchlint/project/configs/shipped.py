"""Finding the configuration files that a script may be given."""

import glob
import os
import re
from typing import Any, NamedTuple

from torchlint.project.configs.documents import (
    FOLDERS,
    TOO_LARGE,
    UNKNOWN,
    Document,
    Imported,
    is_small,
    merged,
    parse,
)
from torchlint.project.layout import project_folders
from torchlint.project.modules import Project

MOST_CONFIGURATIONS = 6  # that run
MOST_FILES = 48  # that are read for one path
SUFFIXES = {"yaml": (".yaml", ".yml"), "json": (".json",), "toml": (".toml",), "python": (".py",)}
_DEEPEST_BASE, _MOST_BASES = 4, 8


class Shipped(NamedTuple):
    path: str
    document: Document


class Finder:
    """Reads through the project, so that the cache knows what each result rests on."""

    def __init__(self, project: Project, *scripts: str) -> None:
        self.project = project
        self.left_out: set[str] = set()  # the files that are past some limit
        self._read: dict[tuple[str, int], Document | None] = {}
        # A script is started from its own folder or from one above it.
        above = (project_folders(os.path.dirname(path)) for path in scripts)
        self._folders = list(dict.fromkeys(folder for chain in above for folder in chain))

    def named(self, pattern: str, language: str, is_changeable: bool) -> list[Shipped]:
        """The files of a relative glob. If users choose the file, those beside it follow."""
        if pattern == "*":
            paths = self._nearest([f"{folder}/**" for folder in FOLDERS], language)
        else:
            paths = self._nearest([pattern], language)
        if "*" in pattern:
            found = self.read_all([path for path in paths if _may_be_one(path)], language)
            return _without_fragments(found)
        found = self.read_all(paths, language)
        if not is_changeable or not found or not _may_be_one(paths[0]):
            return found
        default = found[0]
        beside = self.under(os.path.dirname(default.path), "*", language)
        others = self.read_all([path for path in beside if path != default.path], language)
        return [default, *(other for other in others if _are_alike(default, other))]

    def folder(self, relative: str) -> str:
        """The nearest of that name that holds YAML files."""
        found = (os.path.join(base, relative) for base in self._folders)
        return next((path for path in found if self.under(path, "**", "yaml")), "")

    def under(self, folder: str, pattern: str, language: str) -> list[str]:
        path = os.path.normpath(os.path.join(glob.escape(folder), pattern))
        if not any(path.startswith(os.path.join(glob.escape(top), "")) for top in self._folders):
            return []
        paths = self.project.matching(path)
        return [p for p in paths if "*" not in pattern or p.endswith(SUFFIXES[language])]

    def _nearest(self, patterns: list[str], language: str) -> list[str]:
        for folder in self._folders:
            if paths := [p for each in patterns for p in self.under(folder, each, language)]:
                return paths
        return []

    def spread_out(self, paths: list[str]) -> list[str]:
        """As many paths as are read, from all over the list, since neighbours are much alike."""
        chosen = paths[:: -(-len(paths) // MOST_FILES)] if paths else []
        self.left_out |= set(paths).difference(chosen)
        return chosen

    def read_all(self, paths: list[str], language: str) -> list[Shipped]:
        read = ((path, self.read(path, language)) for path in self.spread_out(paths))
        return [Shipped(path, data) for path, data in read if data]

    def read(self, path: str, language: str, depth: int = 0) -> Document | None:
        if (path, depth) not in self._read:  # files may include each other many times over
            document = self._completed(path, language, depth)
            if document is TOO_LARGE or not is_small(document):
                document = None
                self.left_out.update([path] if _may_be_one(path) else ())
            self._read[path, depth] = document or None
        return self._read[path, depth]

    def _completed(self, path: str, language: str, depth: int) -> Document | None:
        document = parse(self.project.text_at(path), language)
        if not document or language != "python":
            return document
        # As mmengine reads them.
        bases, inherited = document.get("_base_", []), {}  # type: ignore[var-annotated]
        bases = bases if type(bases) is list else [bases]
        if len(bases) > (0 if depth == _DEEPEST_BASE else _MOST_BASES):
            self.left_out.add(path)
        if depth == _DEEPEST_BASE:
            return document
        for base in bases[:_MOST_BASES]:
            for other in self.under(os.path.dirname(path), glob.escape(str(base)), language):
                inherited |= self.read(other, language, depth + 1) or {}
        return _overlaid(inherited, self._with_imports(document, os.path.dirname(path), depth))

    def _with_imports(self, value: Any, folder: str, depth: int) -> Any:
        if type(value) is dict:
            return {key: self._with_imports(part, folder, depth) for key, part in value.items()}
        if type(value) is list:
            return [self._with_imports(part, folder, depth) for part in value]
        if type(value) is not Imported:
            return value
        if value.is_relative:
            paths = self.under(folder, value.path, "python")
        else:
            paths = self._nearest([value.path], "python")
        is_wanted = paths and _may_be_one(paths[0])
        other = self.read(paths[0], "python", depth + 1) if is_wanted else None
        return (other or {}).get(value.name, UNKNOWN)


def _overlaid(base: Document, over: Document) -> Document:
    def without_deleted(old: object, new: object) -> object:
        if type(old) is not dict or type(new) is not dict:
            return old
        kept = {} if new.get("_delete_") else old
        return {key: without_deleted(value, new.get(key)) for key, value in kept.items()}

    result: Document = merged(without_deleted(base, over), over)
    return result


def _may_be_one(path: str) -> bool:
    """JSON and Python files are mostly something else, except in a folder for configurations."""
    if not path.endswith((".json", ".py")):
        return True
    inside = os.path.relpath(path, project_folders(os.path.dirname(path))[-1])
    return not set(FOLDERS).isdisjoint(re.split(r"[\\/]", inside))


def _without_fragments(found: list[Shipped]) -> list[Shipped]:
    """A large folder also holds parts of configurations, and those of other programs."""
    if len(found) <= MOST_CONFIGURATIONS:
        return found
    return max(([other for other in found if _are_alike(each, other)] for each in found), key=_size)


def _size(found: list[Shipped]) -> int:
    return sum(len(each.document) for each in found)


def _are_alike(one: Shipped, other: Shipped) -> bool:
    return 2 * len(one.document.keys() & other.document.keys()) > len(one.document)
