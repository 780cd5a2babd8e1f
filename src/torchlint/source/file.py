"""A file's decoded text, and positions in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from torchlint.core.diagnostics import Location

LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class SourceFile:
    path: str  # absolute
    text: str  # without a byte order mark, and with the line ends that the file has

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

    def describe_line(self, offset: int) -> str:
        """How a message refers to the line at `offset`."""
        return f"line {self.position(offset)[0]}"
