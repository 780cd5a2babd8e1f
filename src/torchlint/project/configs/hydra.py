"""Composing a Hydra application's configurations from its defaults lists and groups."""

import glob
import os
import posixpath
import re

from torchlint.project.configs.documents import Document, merged
from torchlint.project.configs.shipped import MOST_FILES, Finder, Shipped

_HEADER = re.compile(r"(?m)^#\s*@package\s+(\S+)")
_ENTRY = re.compile(r"(?:(optional|override)\s+)*(/?)([^@]*)(?:@(.*))?", re.DOTALL)
_MOST_PARTS = 64  # files in one composition, which may include each other
Package = tuple[str, ...]


def applications(finder: Finder, folder: str, name: str) -> list[Shipped]:
    """The primary configuration, and then the same with each other option of one group."""
    if not name:  # the command line names it
        chosen = finder.spread_out(finder.under(folder, "**", "yaml"))
        composed = [_composed(finder, *os.path.split(path), {}) for path in chosen]
        shipped = [Shipped(p, each.document) for p, each in zip(chosen, composed, strict=True)]
        return [each for each in shipped if each.document]
    default = _composed(finder, folder, name, {})
    if not default.paths:
        return []
    others = [
        (group, path)
        for group in default.groups
        for path in finder.under(folder, f"{glob.escape(group)}/*", "yaml")
        if path not in default.paths
    ]
    found = [Shipped(default.paths[0], default.document)]
    for group, path in others[:MOST_FILES]:
        changed = _composed(finder, folder, name, {group: os.path.basename(path)})
        found.append(Shipped(path, changed.document))
    finder.left_out.update(path for _, path in others[MOST_FILES:])
    return found


def _composed(finder: Finder, folder: str, name: str, options: Document) -> "_Composition":
    first = _Composition(finder, folder, name, options)
    # An override comes later than the group that it is for.
    later = first.overrides | options
    return first if later == options else _Composition(finder, folder, name, later)


class _Composition:
    def __init__(self, finder: Finder, folder: str, name: str, options: Document) -> None:
        self._finder, self._folder, self._options = finder, folder, options
        self.document: Document = {}
        self.paths: list[str] = []
        self.groups: dict[str, None] = {}
        self.overrides: Document = {}
        self._add(name, ())

    def _add(self, name: str, package: Package, is_placed: bool = False) -> None:
        file = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
        paths = self._finder.under(self._folder, glob.escape(file), "yaml")
        if not paths or len(self.paths) == _MOST_PARTS:
            self._finder.left_out.update(paths)
            return
        self.paths += paths
        own = dict(self._finder.read(paths[0], "yaml") or {})
        header = _HEADER.search(self._finder.project.text_at(paths[0]))
        if header and not is_placed and "_group_" not in header[1]:
            package = _package((), header[1])
        defaults = own.pop("defaults", None)
        defaults = defaults if type(defaults) is list else []
        for key in reversed(package):
            own = {key: own}
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                self.document = merged(self.document, own)
            elif type(entry) is str:
                self._include(entry, posixpath.dirname(name), package)
            elif type(entry) is dict:
                for group, option in entry.items():
                    self._choose(str(group), option, posixpath.dirname(name), package)

    def _include(self, entry: str, inside: str, parent: Package) -> None:
        _, path, written, placed = _parts_of(entry, inside)
        package = _package(parent, placed or posixpath.dirname(written))
        self._add(path, package, bool(placed))

    def _choose(self, entry: str, option: object, inside: str, parent: Package) -> None:
        keyword, group, written, placed = _parts_of(entry, inside)
        if group.partition("/")[0] == "hydra":
            return
        if keyword == "override":
            self.overrides[group] = option
            return
        self.groups[group] = None
        option = self._options.get(group, option)
        for each in option if type(option) is list else [option]:
            if each is not None:
                self._add(f"{group}/{each}", _package(parent, placed or written), bool(placed))


def _parts_of(entry: str, inside: str) -> tuple[str | None, str, str, str | None]:
    """An entry's keyword, its path from the root and as written, and its package."""
    found = _ENTRY.fullmatch(entry)
    assert found  # every part is optional
    keyword, is_absolute, written, package = found.groups()
    return keyword, posixpath.join("" if is_absolute else inside, written), written, package


def _package(parent: Package, written: str) -> Package:
    keys = tuple(key for key in re.split(r"[./]", written) if key not in ("", "_here_"))
    return keys[1:] if keys[:1] == ("_global_",) else (*parent, *keys)
