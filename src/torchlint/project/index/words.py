"""Which files hold each word, in a form that a later run can load instead of work out."""

import json
import re
import string
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise

from torchlint.project.store import digest

# The word of a text that may hold a star import.
STAR = "*"
STAR_IMPORT = re.compile(rb"import[\s\\]*\*")
_IMPORT = re.compile(r"import\b[ \t]*(?:\(((?:#.*\n|[^)#])*)\)|([^\n;#]*))")
_BEFORE_IMPORT = re.compile(r"(?:[^#]*[;:])?\s*(?:from\b([\w.\s]+))?")
_LONGEST_HEAD = 500
_FIRST_NAME = re.compile(r"(?:^|,)\s*([\w.*]+)")
_DEFINITION = re.compile(r"\n(?:def|class) (\w+)[(:]")
SEPARATORS = (string.punctuation.replace("_", "") + string.whitespace).encode()
TO_SPACES = bytes.maketrans(SEPARATORS, b" " * len(SEPARATORS))


def imports_in(text: str) -> Iterator[str]:
    """The dotted names that what look like import statements take, found without parsing."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\\\n", " ")
    for found in _IMPORT.finditer(text):
        line_start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - _LONGEST_HEAD)
        if before := _BEFORE_IMPORT.fullmatch(text, line_start, found.start()):
            source = "".join((before[1] or "").split())
            prefix = f"{source}." if source.strip(".") else source
            for name in _FIRST_NAME.findall(re.sub("#.*", "", found[1] or found[2] or "")):
                yield prefix + name
                if not source and "." in name:
                    yield name.partition(".")[0]  # which is what it binds


def definitions_in(text: str) -> set[str]:
    """The names of what look like top-level classes and functions, found without parsing."""
    return set(_DEFINITION.findall(text))


def words_in(code: bytes) -> set[bytes]:
    words = set(code.translate(TO_SPACES).split())
    return words | {STAR.encode()} if STAR_IMPORT.search(code) else words


class WordTable:
    """`versions` has each file's path and digest. `postings` has positions in it, word by word."""

    def __init__(
        self,
        versions: list[tuple[str, str]],
        words: list[bytes],
        counts: Iterable[int],
        postings: "array[int]",
    ) -> None:
        self.versions = versions
        self._postings = postings
        self._spans = dict(zip(words, pairwise(accumulate(counts, initial=0)), strict=True))

    @classmethod
    def build(cls, files: Iterable[tuple[str, bytes, bytes]]) -> "WordTable":
        """A table made from each file's path, its content and the code in it."""
        versions, found = [], defaultdict(list)
        for position, (path, content, code) in enumerate(files):
            versions.append((path, digest(content)))
            for word in words_in(code):
                found[word].append(position)
        postings = array("I", chain.from_iterable(found.values()))
        return cls(versions, list(found), map(len, found.values()), postings)

    def holding(self, word: bytes) -> list[tuple[str, str]]:
        start, end = self._spans.get(word, (0, 0))
        return [self.versions[position] for position in self._postings[start:end]]

    def dump(self) -> bytes:
        counts = [end - start for start, end in self._spans.values()]
        header = json.dumps([self.versions, counts]).encode()
        return b"\n".join([header, b" ".join(self._spans), self._postings.tobytes()])

    @classmethod
    def load(cls, data: bytes) -> "WordTable":
        header, words, postings = data.split(b"\n", 2)
        versions, counts = json.loads(header)
        return cls(list(map(tuple, versions)), words.split(), counts, array("I", postings))
