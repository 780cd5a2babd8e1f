"""The files whose entries may run the code of some others, and so may find faults in it.

Files are outlined nearest first and only as far as the limits reach, since a large library has
thousands that import each other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import NamedTuple

from torchlint.knowledge.saved_files import LOADS, SAVES
from torchlint.project.imports import MOST_STAR_IMPORTS
from torchlint.project.index.configured import configured_scripts
from torchlint.project.index.names import Index
from torchlint.project.index.outline import ANY_NAME
from torchlint.project.index.words import STAR, imported_words
from torchlint.project.layout import module_name

# All of a large library uses its base classes. This is more than all of most projects.
MOST_USERS_BYTES = 1_500_000
# Through a package's `__init__.py`, every script of a large library imports every file of it.
MOST_SCRIPTS = 16
# A large library has hundreds of files that save something.
MOST_SAVERS = 64
# A script that imports more files than this is taken to import all.
_MOST_IMPORTS = 200

Words = dict[str, set[str]]  # for each file, the words that it was found by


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
        found, running = set(paths), set(paths)
        latest: Words = {path: set() for path in paths}
        while latest:
            # A file that only imports them leads no further, unless it can look them up.
            running.update(filter(self._may_call_others, latest.keys() - paths))
            held, latest = self._holders(latest, running), {}
            for path in sorted(held.keys() - found, key=self._distance):
                if self._may_take(path, held[path]) and any(
                    used in (found if is_for_effects else running)
                    for used, is_for_effects in _used_files(self._index, path, held[path])
                ):
                    latest[path] = held[path]
                    yield path
            found.update(latest)

    def scripts(self, paths: set[str]) -> Iterator[str]:
        """The scripts that import one of these files, directly or not, or may be configured to."""
        index, configured = self._index, configured_scripts(self._index, paths)
        unrelated: set[str] = set()
        for path in sorted(index.holding("__main__") | configured, key=self._distance):
            if path in configured or (
                index.outline(path).has_main_guard and self._imports(path, paths, unrelated)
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

    def _holders(self, files: Words, running: set[str]) -> Words:
        """The files that hold the name of one of these modules, or a name that it offers."""
        held = defaultdict(set)
        for path, taken in files.items():
            outline = self._index.outline(path)
            aliases = [
                variable
                for variable, names in outline.bindings.items()
                if any(name.rpartition(".")[2] in taken - {variable} for name in names)
            ]
            offered = outline.top_level if path in running else []
            # A package's own modules have no reason to import it for its effects.
            package = path if path in running else path.removesuffix("__init__.py")
            for word in module_name(path), *offered, *aliases:
                for holder in self._index.holding(word):
                    if not holder.startswith(package):
                        held[holder].add(word)
        return held

    def _may_take(self, path: str, words: set[str]) -> bool:
        """Whether a text has one of the words where it can stand for another file's name."""
        text = self._index.texts.source(path).text
        return (
            path in self._index.holding(STAR)
            or any(f".{word}" in text for word in words)
            or not words.isdisjoint(imported_words(text))
        )

    def _may_call_others(self, path: str) -> bool:
        """Whether a file's own code may lead to another file's, by a name or through a table."""
        return self._index.outline(path).looks_up or any(
            home != path and not is_for_effects
            for home, is_for_effects in _used_files(self._index, path)
        )

    def _imports(self, script: str, paths: set[str], unrelated: set[str]) -> bool:
        """`unrelated` collects the files that lead to none of the paths."""
        pending, seen = [script], {script}
        for path in pending:
            imported = self._index.imported_files(path)
            if not imported.isdisjoint(paths) or len(seen) > _MOST_IMPORTS:
                return True
            pending += sorted(imported - seen - unrelated, key=self._distance)
            seen |= imported
        unrelated |= seen
        return False


def _calls_load(index: Index, path: str) -> bool:
    used = _names_used(index, path)
    meanings = (m for name in used for m in index.meanings(path, name, False, MOST_STAR_IMPORTS))
    return any(not home and name in LOADS for home, name in meanings)


def _names_used(index: Index, path: str) -> set[str]:
    return {name for name, kind, _, _ in index.outline(path).uses if kind != "import"}


def _used_files(
    index: Index, path: str, words: set[str] | None = None
) -> Iterator[tuple[str, bool]]:
    """The files that define what a file uses or imports, and whether it only imports that.

    With `words`, only the names that are spelled with one of them are looked up.
    """
    outline, used = index.outline(path), _names_used(index, path)
    roots = {dotted.partition(".")[0] for dotted in used} | {ANY_NAME}
    unused = outline.bindings.keys() - roots
    for dotted in sorted(used | unused):
        sources = outline.bindings.get(root := dotted.partition(".")[0], ())
        is_own = not sources and root in outline.top_level
        if not is_own and not (words and words.isdisjoint(".".join([*sources, dotted]).split("."))):
            for home, name in index.meanings(path, dotted, most_stars=MOST_STAR_IMPORTS):
                if home and (not name or _defines(index, home, name.partition(".")[0])):
                    yield home, dotted in unused


def _defines(index: Index, path: str, name: str) -> bool:
    """Whether a file's own code gives a name its value. Star imports offer every name, so check."""
    return path in index.holding(name) and name in index.outline(path).top_level
