"""The files of a project, and which of them hold a word."""

import codecs
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from torchlint.core.limits import Limits
from torchlint.project.files import python_files
from torchlint.project.index.words import WordTable, words_in
from torchlint.project.layout import find_root, list_folder, project_folders, top_package
from torchlint.project.store import Store, digest
from torchlint.source.decoding import NOTEBOOK_SUFFIX, decode, encoding_of, read_bytes
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile

SUFFIXES = (".py", NOTEBOOK_SUFFIX)
# The stored table of words is made anew once more than this share of the files has changed.
MOST_CHANGED = 0.05


class Scope(NamedTuple):
    tree: str | None
    flat_folder: str | None  # read without descending


def scope_of(folder: str) -> Scope:
    """The files to index. Outside a project only a package is a tree: it may be a home folder."""
    root = find_root(folder)
    return Scope(root, None) if root else Scope(top_package(folder), project_folders(folder)[-1])


class SavedTexts:
    """A scope's files as they are on disk."""

    def __init__(self, scope: Scope, limits: Limits, store: Store | None = None) -> None:
        self._limits, self._store, self._slot = limits, store, f"words {scope}"
        # Each with the digest of its content.
        self.paths = {path: digest(self._bytes(path)) for path in sorted(_files(scope))}
        self.fingerprint = digest(repr(self.paths))

    def source(self, path: str) -> SourceFile:
        return _decoded(path, self._bytes(path))

    def holds(self, source: SourceFile) -> bool:
        """Whether this is what its file held when the scope was read."""
        path, data = source.path, self._bytes(source.path)
        return digest(data) == self.paths.get(path) and _decoded(path, data) == source

    def holding(self, word: str) -> list[str]:
        stored, fresh = (table.holding(_encoded(word)) for table in self._tables)
        unchanged = [path for path, version in stored if self.paths.get(path) == version]
        return unchanged + [path for path, _ in fresh]

    @cached_property
    def _tables(self) -> tuple[WordTable, WordTable]:
        """The table of an earlier run, and one of the files that have changed since."""
        if self._store and (stored := self._store.read(self._slot, "", WordTable.load)):
            changed = self.paths.items() - stored.versions
            if len(changed) <= MOST_CHANGED * len(self.paths):
                return stored, self._table_of(path for path, _ in changed)
        whole = self._table_of(self.paths)
        if self._store:
            self._store.write(self._slot, "", whole.dump)
        return self._table_of(()), whole

    def _table_of(self, paths: Iterable[str]) -> WordTable:
        contents = ((path, self._bytes(path)) for path in paths)
        return WordTable.build((path, data, _saved_code(path, data)) for path, data in contents)

    def _bytes(self, path: str) -> bytes:
        try:
            return read_bytes(path, self._limits)
        except SourceError:
            return b""


class Texts:
    """The saved files, with texts that are not saved in place of theirs."""

    def __init__(self, saved: SavedTexts, unsaved: Mapping[str, SourceFile]) -> None:
        self._saved, self.unsaved = saved, unsaved
        self._unsaved_words = {path: words_in(_code(source)) for path, source in unsaved.items()}
        self.paths = saved.paths | dict.fromkeys(unsaved, "") if unsaved else saved.paths

    @cached_property
    def fingerprint(self) -> str:
        unsaved = [(path, each.text, each.unread) for path, each in sorted(self.unsaved.items())]
        return digest(self._saved.fingerprint + repr(unsaved))

    def source(self, path: str) -> SourceFile:
        return self.unsaved.get(path) or self._saved.source(path)

    def holding(self, word: str) -> set[str]:
        """A file can use a name only if its text holds it, so no other has to be parsed."""
        unsaved = {path for path, words in self._unsaved_words.items() if _encoded(word) in words}
        return unsaved | {path for path in self._saved.holding(word) if path not in self.unsaved}


def _files(scope: Scope) -> Iterator[str]:
    if scope.flat_folder:
        yield from (path for path in list_folder(scope.flat_folder) if path.endswith(SUFFIXES))
    if scope.tree:
        yield from python_files(scope.tree, suffixes=SUFFIXES)


def _decoded(path: str, data: bytes) -> SourceFile:
    try:
        return decode(path, data)
    except SourceError:
        # Whatever is wrong with it, the names that it uses can still be picked out.
        return SourceFile(path, data.decode(errors="replace").replace("\\n", "\n"))


def _saved_code(path: str, data: bytes) -> bytes:
    """A script in UTF-8 has its words as they are, so most files need no decoding."""
    if path.endswith(NOTEBOOK_SUFFIX) or encoding_of(data) != "utf-8":
        return _code(_decoded(path, data))
    return data.removeprefix(codecs.BOM_UTF8)


def _code(source: SourceFile) -> bytes:
    return _encoded(f"{source.text}\n{source.unread}")


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
