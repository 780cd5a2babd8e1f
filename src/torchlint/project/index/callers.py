"""The files whose entries may run the code of some others, and so may find faults in it.

Files are outlined nearest first and only as far as the limits reach, since a large library has
thousands that import each other.
"""

import os
import re
from collections.abc import Callable, Container, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import PurePath
from typing import NamedTuple

from torchlint.knowledge.saved_files import LOADS, SAVES
from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.index.configured import configured_scripts
from torchlint.project.index.names import Index
from torchlint.project.index.outline import ANY_NAME
from torchlint.project.index.resolution import Meaning
from torchlint.project.layout import module_name

# All of a large library uses its base classes. This is more than all of most projects.
MOST_USERS_BYTES = 1_500_000
# Through a package's `__init__.py`, every script of a large library imports every file of it.
MOST_SCRIPTS = 16
# A large library has hundreds of files that save something.
MOST_SAVERS = 64
# A script that imports more files than this is taken to import all.
_MOST_IMPORTS = 200
# In prose, another word follows. That spares most files their outline.
_LOAD_IN_CODE = re.compile(r"\.load\b|\bload\b(?! (?!(?:as|if|else|or) )\w)")


class Callers(NamedTuple):
    paths: list[str]
    left_out: list[str]  # the first that are past the limits


def callers_of(index: Index, paths: set[str]) -> Callers:
    """The files that use these, directly or not, and the nearest scripts that may get at them.

    A script may do so through a registry or a configuration. For a file that calls `torch.load`,
    the nearest files that save, and their users, must run too.
    """
    if paths.issuperset(index.texts.paths):
        return Callers([], [])
    folders = {folder for path in paths for folder in PurePath(path).parents}

    @cache
    def distance(path: str) -> tuple[int, str]:
        return sum(folder not in folders for folder in PurePath(path).parents), path

    search, found = _Search(index, distance), Callers([], [])
    room = MOST_USERS_BYTES
    for user in search.users(paths):
        if (room := room - len(index.texts.source(user).text)) < 0:
            found.left_out.append(user)
            break
        found.paths.append(user)
    found.paths.sort()

    def take(files: Iterator[str], most: int) -> None:
        taken = {*paths, *found.paths}
        new = (path for path in files if path not in taken)
        found.paths.extend(islice(new, most))
        found.left_out.extend(islice(new, 1))

    take(search.scripts({*paths, *found.paths}), MOST_SCRIPTS)
    if any(_calls_load(index, path) for path in paths & index.holding("load")):
        take(search.savers(), MOST_SAVERS)
    return Callers(found.paths, sorted(set(found.left_out).difference(found.paths)))


class _Search:
    def __init__(self, index: Index, distance: Callable[[str], tuple[int, str]]) -> None:
        self._index, self._distance = index, distance

    def users(self, paths: set[str]) -> Iterator[str]:
        """The files that use these, then those that use them in turn, and so on."""
        found, running, latest = set(paths), set(paths), set(paths)
        offering: set[str] = set()  # the files found, and those that import one with a star
        importers: set[str] = set()
        while latest:
            # A file that only imports them leads no further, unless it can look them up.
            running.update(filter(self._may_call_others, latest - paths))
            importers |= self._importers(latest, offering)
            latest = set()
            for path in sorted(importers - found, key=self._distance):
                words = set(self._words_leading(path, offering, found))
                if words and any(
                    not is_used or home in running
                    for home, is_used in _used_files(self._index, path, words, found, offering)
                ):
                    latest.add(path)
                    yield path
            found |= latest

    def scripts(self, paths: set[str]) -> Iterator[str]:
        """The scripts that import one of these files, directly or not, or may be configured to."""
        index, configured = self._index, configured_scripts(self._index, paths)
        unrelated: set[str] = set()
        for path in sorted(index.holding("__main__") | configured, key=self._distance):
            if path in configured or (
                self._imports(path, paths, unrelated) and index.outline(path).has_main_guard
            ):
                yield path

    def savers(self) -> Iterator[str]:
        """The files that save something, each followed by its users."""
        uses, found = self._index.uses_through("save").get("", ()), set()
        for saver in sorted({use.path for use in uses if use.name in SAVES}, key=self._distance):
            for path in chain([saver], self.users({saver})):
                if path not in found:
                    found.add(path)
                    yield path

    def _importers(self, files: set[str], offering: set[str]) -> set[str]:
        """The files that seem to import these, also by way of star imports. `offering` grows."""
        index, found, pending = self._index, set(), sorted(files - offering)
        offering |= files
        for path in pending:
            holders = index.holding(module_name(path))
            if (package := path.removesuffix("__init__.py")) != path:
                # `from . import x` does not spell the package's name.
                holders = holders | {p for p in index.texts.paths if p.startswith(package)}
            for holder in holders - offering:
                imported = index.seems_to_import(holder)
                if (
                    path in imported
                    or os.path.join(os.path.dirname(path), "__init__.py") in imported
                ):
                    found.add(holder)
                if any(rest == ANY_NAME for _, rest in imported.get(path, ())):
                    stars = {name for names in imported.values() for name, _ in names}
                    if sum(name.endswith(ANY_NAME) for name in stars) <= MOST_STAR_IMPORTS:
                        offering.add(holder)
                        pending.append(holder)
        return found

    def _words_leading(self, path: str, offering: set[str], found: set[str]) -> Iterator[str]:
        """The last part of each of a file's imports that may lead to one of the found files."""
        index = self._index
        for source, names in index.seems_to_import(path).items():
            package = source.removesuffix("__init__.py")
            for dotted, rest in names:
                if rest in ("", ANY_NAME):
                    is_above = not rest and any(each.startswith(package) for each in found)
                    leads = source in offering or is_above
                else:
                    meanings = index.meanings(path, dotted, True, MOST_STAR_IMPORTS, offering)
                    leads = (
                        source in offering
                        and "." not in rest
                        and any(_is_home(index, each, found) for each in meanings)
                    )
                if leads:
                    yield dotted.rpartition(".")[2]

    def _may_call_others(self, path: str) -> bool:
        """Whether a file's own code may lead to another file's, by a name or through a table."""
        return self._index.outline(path).looks_up or any(
            home != path and is_used
            for home, is_used in _used_files(self._index, path, {ANY_NAME}, self._index.texts.paths)
        )

    def _imports(self, script: str, paths: set[str], unrelated: set[str]) -> bool:
        """`unrelated` collects the files that lead to none of the paths."""
        pending, seen = [script], {script}
        for path in pending:
            imported = set(self._index.seems_to_import(path))
            if not imported.isdisjoint(paths) or len(seen) > _MOST_IMPORTS:
                return True
            pending += sorted(imported - seen - unrelated, key=self._distance)
            seen |= imported
        unrelated |= seen
        return False


def _calls_load(index: Index, path: str) -> bool:
    if not _LOAD_IN_CODE.search(index.texts.source(path).text):
        return False
    used = (name for name, is_used in _names(index, path, {"load"}) if is_used)
    meanings = (m for name in used for m in index.meanings(path, name, False, MOST_STAR_IMPORTS))
    return any(not home and name in LOADS for home, name in meanings)


def _names(index: Index, path: str, words: set[str]) -> Iterator[tuple[str, bool]]:
    """The dotted names that a file takes from others, and whether it does more than import each.

    They are those spelled with one of `words`, or all with ANY_NAME.
    """
    outline = index.outline(path)
    used = {name for name, kind, _, _ in outline.uses if kind != "import"}
    unused = outline.bindings.keys() - {dotted.partition(".")[0] for dotted in used} - {ANY_NAME}
    for dotted in sorted(used | unused):
        sources = outline.bindings.get(root := dotted.partition(".")[0], ())
        is_own = not sources and root in outline.top_level
        if not is_own and not words.isdisjoint(".".join([ANY_NAME, *sources, dotted]).split(".")):
            yield dotted, dotted not in unused


def _used_files(
    index: Index,
    path: str,
    words: set[str],
    among: Container[str],
    through: Container[str] | None = None,
) -> Iterator[tuple[str, bool]]:
    """The files among these that define one of a file's `_names`, and whether it uses that."""
    for dotted, is_used in _names(index, path, words):
        for meaning in index.meanings(path, dotted, False, MOST_STAR_IMPORTS, through):
            if _is_home(index, meaning, among):
                yield meaning.path, is_used


def _is_home(index: Index, meaning: Meaning, among: Container[str]) -> bool:
    """Whether it is one of these modules, or a name to which the code of one gives its value."""
    path, name = meaning.path, meaning.name.partition(".")[0]
    return path in among and (
        not name or (path in index.holding(name) and name in index.outline(path).top_level)
    )
