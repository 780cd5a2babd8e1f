"""`noqa` comments: what they cover, and how to add to them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from torchlint.core.diagnostics import (
    ALSO_HERE,
    Diagnostic,
    Edit,
    HeldBack,
    Location,
    Related,
    SilencedByFile,
)
from torchlint.source.file import LINE_END, SourceFile
from torchlint.source.lexical import COMMENT, STRING
from torchlint.source.tokens import tokens

# As in flake8, a `noqa` is bare unless codes follow its colon at once or after one space.
DIRECTIVE = re.compile(
    r"#\s*(?P<tool>(?:torchlint|flake8)\s*[:=]\s*)?noqa"
    r"(?:(?(tool)\s*:[\s,]*|:\s?)(?P<codes>[a-z]+\d+(?:[\s,]*[a-z]+\d+)*))?",
    re.IGNORECASE,
)
LISTED = re.compile(r"(?P<separator>[\s,]*)(?P<code>[a-z]+\d+)", re.IGNORECASE)
REASON = re.compile(r"[ \t,]*[^\s,#]")
TOKEN = re.compile(rf"{STRING}|{COMMENT}|\\(?:\r\n|\r|\n)")


@dataclass(frozen=True, slots=True)
class Directive:
    """A comment, from its `#` to the last code after its `noqa`."""

    start: int
    end: int
    line: int | None  # None for the whole file
    codes: tuple[str, ...]  # or prefixes of codes: a bare `noqa` has the empty one


class Suppressions:
    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self.directives: list[Directive] = []
        # Lines that run on into the next, in a string or by a backslash, can hold no comment.
        self._continued: set[int] = set()
        self._by_line: defaultdict[int | None, list[Directive]] = defaultdict(list)
        self._is_scanned = False
        if "noqa" in source.text.lower():
            self._scan()

    def apply(self, diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
        """What no comment silences, and a record of what only the whole file's comment does."""
        for found in diagnostics:
            if left := self.remainder(found):
                yield left
            elif not isinstance(found, HeldBack) and not all(
                any(found.code.startswith(d.codes) for d in self._at(place) if d.line)
                for place in _places(found)
            ):
                yield SilencedByFile(found.code, found.message, found.location)

    def remainder(self, diagnostic: Diagnostic) -> Diagnostic | None:
        """The finding at those of its places that no comment silences, or None."""
        places = _places(diagnostic)
        left = [
            place
            for place in places
            if not any(diagnostic.code.startswith(found.codes) for found in self._at(place))
        ]
        if left == places:
            return diagnostic
        others = tuple(Related(place, ALSO_HERE) for place in left[1:])
        return replace(diagnostic, location=left[0], related=others) if left else None

    def over(self, diagnostic: Diagnostic) -> list[Directive]:
        """The directives whose reach includes the finding, whichever codes they name."""
        return [directive for place in _places(diagnostic) for directive in self._at(place)]

    def silencing(self, diagnostics: Iterable[Diagnostic]) -> list[Edit]:
        """An edit for each line, which adds the codes of its findings to its `noqa`."""
        if not self._is_scanned:
            self._scan()
        codes = defaultdict(set)
        for diagnostic in diagnostics:
            for place in _places(diagnostic):
                codes[self._comment_line(place)].add(diagnostic.code)
        return [self._addition(line, ", ".join(sorted(codes[line]))) for line in sorted(codes)]

    def _addition(self, line: int, codes: str) -> Edit:
        if self._by_line[line]:
            present = self._by_line[line][0]
            is_glued = self._source.text[present.end : present.end + 1].isalnum()
            addition = f", {codes}" if present.codes else f" {codes}" + " " * is_glued
            return Edit(present.end, present.end, addition)
        text, start = self._source.text, self._source.offset(line, 1)
        line_end = LINE_END.search(text, start)
        end = start + len(text[start : line_end.start() if line_end else None].rstrip(" \t"))
        return Edit(end, end, f"  # noqa: {codes}")

    def _at(self, place: Location) -> list[Directive]:
        return self._by_line[None] + self._by_line[self._comment_line(place)]

    def _comment_line(self, place: Location) -> int:
        line, _ = self._source.position(self._source.span(place)[0])
        while line in self._continued:
            line += 1
        return line

    def _scan(self) -> None:
        source = self._source
        for cell in source.cell_spans():
            for start, end in tokens(TOKEN, source.text, *cell):
                if source.text[start] == "#":
                    self.directives += self._read_comment(start, end)
                else:
                    first, last = source.position(start), source.position(end)
                    self._continued.update(range(first[0], last[0]))
        for directive in self.directives:
            self._by_line[directive.line].append(directive)
        self._is_scanned = True

    def _read_comment(self, start: int, end: int) -> Iterator[Directive]:
        text = self._source.text
        for match in DIRECTIVE.finditer(text, start, end):
            line, column = self._source.position(start)
            codes, last = _listed(match) if match["codes"] else (("",), match.end())
            if not match["tool"]:
                yield Directive(match.start(), last, line, codes)
            elif not text[start - column + 1 : start].strip():
                yield Directive(match.start(), last, None, codes)


def _places(diagnostic: Diagnostic) -> list[Location]:
    """A comment is about its own line, also where one report stands for several."""
    repeats = (other.location for other in diagnostic.related if other.label == ALSO_HERE)
    return [diagnostic.location, *repeats]


def _listed(directive: re.Match[str]) -> tuple[tuple[str, ...], int]:
    """The codes and where they end. A word such as `fp16` after them begins the reason."""
    text = directive.string
    words = list(LISTED.finditer(text, *directive.span("codes")))
    if REASON.match(text, directive.end()) or not words[-1]["code"].isupper():
        while words and not _is_surely_code(words[-1]):
            words.pop()
    end = words[-1].end() if words else text.rindex(":", *directive.span()) + 1
    return tuple(word["code"].upper() for word in words), end


def _is_surely_code(word: re.Match[str]) -> bool:
    code = word["code"]
    is_listed = not word["separator"].isspace() or code[-3:].isdigit()
    return code.upper().startswith("TL") or (code.isupper() and is_listed)
