"""A file's decoded text, and positions in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property

from torchlint.core.diagnostics import Edit, Location

LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class SourceFile:
    path: str  # absolute
    # Without a byte order mark, and with the line ends that the file has.
    text: str = field(repr=False)
    # What the file holds besides, and may run among its variables: magics and skipped cells.
    unread: str = field(default="", repr=False, kw_only=True)

    @cached_property
    def unread_names(self) -> frozenset[str]:
        """Each may be a use that the analysis does not see."""
        return frozenset(re.findall(r"\w+", self.unread))

    def cell_spans(self) -> list[tuple[int, int]]:
        """The parts of `text` that are each Python by themselves. Together they are all of it."""
        return [(0, len(self.text))]

    def cells_alone(self) -> list["SourceFile"]:
        return [SourceFile(self.path, self.text[start:end]) for start, end in self.cell_spans()]

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    @cached_property
    def newline(self) -> str:
        match = LINE_END.search(self.text)
        return match.group() if match else "\n"

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def locate(self, start: int, end: int) -> Location:
        return Location(self.path, *self.position(start), *self.position(end))

    def span(self, location: Location) -> tuple[int, int]:
        """The inverse of `locate`."""
        return (
            self.offset(location.line, location.column),
            self.offset(location.end_line, location.end_column),
        )

    def offset(self, line: int, column: int) -> int:
        """The inverse of `position`, kept within the text."""
        start = self.line_starts[min(line, len(self.line_starts)) - 1]
        return min(start + column - 1, len(self.text))

    def lines(self, cell: int | None = None) -> list[str]:
        """The lines that a location's numbers refer to, as their author wrote them."""
        return LINE_END.split(self.text)

    @property
    def stored(self) -> "SourceFile":
        """The text that the file holds, which with cells is not the text that is checked."""
        return self

    def stored_offset(self, offset: int) -> int:
        return offset

    def stored_edit(self, edit: Edit) -> Edit:
        return edit

    def can_edit(self, edit: Edit) -> bool:
        return True

    def fitted(self, edits: tuple[Edit, ...]) -> tuple[Edit, ...]:
        """Edits to the same effect, which `can_edit` is more likely to allow."""
        return edits

    def describe_line(self, offset: int) -> str:
        """How a message refers to the line at `offset`."""
        return f"line {self.position(offset)[0]}"
