"""The files whose entries may run the code of some others, and so may find faults in it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, takewhile
from pathlib import PurePath
from typing import NamedTuple

from torchlint.knowledge.saved_files import LOADS, SAVES
from torchlint.project.index.configured import configured_scripts
from torchlint.project.index.names import Index
from torchlint.project.index.outline import ANY_NAME
from torchlint.project.layout import module_name

# All of a large library uses its base classes. This is more than all of most projects.
MOST_USERS_BYTES = 1_500_000
# Through a package's `__init__.py`, every script of a large library imports every file of it.
MOST_SCRIPTS = 16
# A large library has hundreds of files that save something.
MOST_SAVERS = 64


class Callers(NamedTuple):
    paths: list[str]
    left_out: list[str]  # those past the limits


def callers_of(index: Index, paths: set[str]) -> Callers:
    """The files that use these, directly or not, and the nearest scripts that may get at them.

    A script may do so through a registry or a configuration. For a file that calls `torch.load`,
    the nearest files that save, and their users, must run too.
    """
    if paths.issuperset(index.texts.paths):
        return Callers([], [])
    folders = {folder for path in paths for folder in PurePath(path).parents}

    def distance(path: str) -> tuple[int, str]:
        return sum(folder not in folders for folder in PurePath(path).parents), path

    importers = _importers(index, paths)
    hops = _users(index, paths, importers)
    users = set(hops)
    importing = {path for path in importers if index.outline(path).has_main_guard}
    scripts = sorted((importing | configured_scripts(index, users)) - users, key=distance)
    savers = []
    if any(_calls_load(index, path) for path in paths):
        uses = index.uses_through("save").get("", ())
        savers = sorted({use.path for use in uses if use.name in SAVES}, key=distance)
        nearest = set(savers[:MOST_SAVERS])
        others = {*_users(index, nearest, _importers(index, nearest)), *savers}
        savers = sorted(others.difference(users, scripts[:MOST_SCRIPTS]), key=distance)
    using = sorted(users - paths, key=lambda path: (hops[path], distance(path)))
    sizes = accumulate(len(index.texts.source(path).text) for path in using)
    near = using[: sum(1 for _ in takewhile(lambda size: size <= MOST_USERS_BYTES, sizes))]
    running = sorted(near) + scripts[:MOST_SCRIPTS] + savers[:MOST_SAVERS]
    return Callers(running, sorted({*using, *scripts, *savers}.difference(running)))


def _calls_load(index: Index, path: str) -> bool:
    outline = index.outline(path)
    chains = {chain for chain, kind, _, _ in outline.uses if kind != "import"}
    return path in index.holding("load") and any(
        not home and name in LOADS for chain in chains for home, name in index.meanings(path, chain)
    )


def _users(index: Index, paths: set[str], importers: set[str]) -> dict[str, int]:
    """These files and those of their importers that use them, each through how many files."""
    users_of = defaultdict(list)
    for importer in importers:
        for used in _used_files(index, importer):
            users_of[used].append(importer)
    hops, pending = dict.fromkeys(paths, 0), list(paths)
    for path in pending:
        pending += (new := set(users_of[path]).difference(hops))
        hops |= dict.fromkeys(new, hops[path] + 1)
    return hops


def _importers(index: Index, paths: set[str]) -> set[str]:
    """The other files that import these, directly or not. Only they need an outline."""
    found, pending = set(paths), list(paths)
    for path in pending:
        candidates = set(index.holding(module_name(path)))
        if os.path.basename(path) == "__init__.py":
            # `from . import x` does not spell the package's name.
            inside = os.path.join(os.path.dirname(path), "")
            candidates.update(other for other in index.texts.paths if other.startswith(inside))
        new = {other for other in candidates - found if path in index.imported_files(other)}
        pending += new
        found |= new
    return found - paths


def _used_files(index: Index, path: str) -> Iterator[str]:
    """The files that define what a file uses, and those that it imports for their effects."""
    outline = index.outline(path)
    chains = {chain for chain, kind, _, _ in outline.uses if kind != "import"}
    roots = {chain.partition(".")[0] for chain in chains} | {ANY_NAME}
    unused = outline.bindings.keys() - roots
    for chain in chains | unused:
        for home, name in index.meanings(path, chain):
            if home and _makes(index, home, name.partition(".")[0], chain in unused):
                yield home


def _makes(index: Index, path: str, name: str, may_import: bool) -> bool:
    """Whether a file's own code gives a name its value. Star imports offer every name, so check."""
    if not name or path not in index.holding(name):
        return not name
    outline = index.outline(path)
    is_imported = may_import and name in outline.bindings
    return is_imported or name in outline.definitions or name in outline.assigned
