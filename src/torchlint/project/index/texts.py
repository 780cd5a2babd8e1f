"""The files of a project, and which of them hold a word."""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from torchlint.core.limits import Limits
from torchlint.project.files import python_files
from torchlint.project.layout import find_root, list_folder, project_folders, top_package
from torchlint.project.store import digest
from torchlint.source.decoding import NOTEBOOK_SUFFIX, decode, read_bytes
from torchlint.source.errors import SourceError
from torchlint.source.file import SourceFile

SUFFIXES = (".py", NOTEBOOK_SUFFIX)
# The word of a text that may hold a star import.
STAR = "*"
STAR_IMPORT = re.compile(r"import[\s\\]*\*")
SEPARATORS = (string.punctuation.replace("_", "") + string.whitespace).encode()
TO_SPACES = bytes.maketrans(SEPARATORS, b" " * len(SEPARATORS))


class Scope(NamedTuple):
    tree: str | None
    flat_folder: str | None  # read without descending


def scope_of(folder: str) -> Scope:
    """Without a marked project, `folder` may be a home folder, so only a package is a tree."""
    root = find_root(folder)
    return Scope(root, None) if root else Scope(top_package(folder), project_folders(folder)[-1])


class SavedTexts:
    """A scope's files as they are on disk."""

    def __init__(self, scope: Scope, limits: Limits) -> None:
        self._limits = limits
        self.paths = dict.fromkeys(sorted(_files(scope)))
        self.fingerprint = digest(repr([(path, digest(self._bytes(path))) for path in self.paths]))

    def source(self, path: str) -> SourceFile:
        data = self._bytes(path)
        try:
            return decode(path, data)
        except SourceError:
            # Whatever is wrong with it, the names that it uses can still be picked out.
            return SourceFile(path, data.decode(errors="replace").replace("\\n", "\n"))

    def holding(self, word: str) -> list[str]:
        return self._by_word.get(_encoded(word), [])

    @cached_property
    def _by_word(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path in self.paths:
            for word in _words(self.source(path)):
                found[word].append(path)
        return found

    def _bytes(self, path: str) -> bytes:
        try:
            return read_bytes(path, self._limits)
        except SourceError:
            return b""


class Texts:
    """The saved files, with texts that are not saved in place of theirs."""

    def __init__(self, saved: SavedTexts, unsaved: Mapping[str, SourceFile]) -> None:
        self._saved, self.unsaved = saved, unsaved
        self._unsaved_words = {path: _words(source) for path, source in unsaved.items()}
        self.paths = saved.paths | dict.fromkeys(unsaved) if unsaved else saved.paths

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


def _words(source: SourceFile) -> set[bytes]:
    text = f"{source.text}\n{source.unread}"
    words = set(_encoded(text).translate(TO_SPACES).split())
    return words | {_encoded(STAR)} if STAR_IMPORT.search(text) else words


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
