"""Each finding with the source of every place that takes part in it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from unicodedata import combining, east_asian_width

from click import style

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.engine.reports import Report, is_applicable
from torchlint.output.concise import headline
from torchlint.output.sources import Sources
from torchlint.output.text import place, printable
from torchlint.source.errors import Cause

# The characters of a long line that are shown before the mark, and in all.
LEAD, WIDTH = 100, 200
COLOURS = {"error": "red", "warning": "yellow"}
# The other TL0xx findings are about a file as a whole.
WITHOUT_SOURCE = {cause.value for cause in Cause} - {Cause.SYNTAX.value}


class Mark(NamedTuple):
    location: Location
    label: str
    symbol: str
    colour: str

    @property
    def part(self) -> tuple[str, int | None]:
        """The file, or the cell of a notebook, whose lines it counts in."""
        return self.location.path, self.location.cell


def render(reports: Sequence[Report]) -> str:
    sources = Sources(reports)

    @lru_cache(maxsize=16)
    def lines_of(path: str, cell: int | None) -> list[str]:
        return sources.at(path).lines(cell)

    blocks = (
        "\n".join(_finding(diagnostic, report, lines_of))
        for report in reports
        for diagnostic in report.diagnostics
    )
    return "".join(f"{block}\n\n" for block in blocks)


def _finding(
    diagnostic: Diagnostic, report: Report, lines_of: Callable[[str, int | None], list[str]]
) -> Iterator[str]:
    yield headline(diagnostic)
    if diagnostic.code in WITHOUT_SOURCE:
        return
    marks = [Mark(diagnostic.location, diagnostic.level, "^", COLOURS[diagnostic.level])]
    marks += [Mark(related.location, related.label, "-", "cyan") for related in diagnostic.related]
    margin = max(len(str(mark.location.line)) for mark in marks) + 1
    for index, part in enumerate(dict.fromkeys(mark.part for mark in marks)):
        in_part = sorted(mark for mark in marks if mark.part == part)
        if index:
            yield f"{_gutter('', margin, '>')} {place(in_part[0].location)}"
        yield from _excerpt(in_part, lines_of(*part), margin)
    if fix := diagnostic.fix:
        kind = "fix" if fix.safe else "unsafe fix"
        flags = "--fix" if is_applicable(diagnostic, report.target.settings) else "--unsafe-fixes"
        label = style(f"{kind} ({flags}):", fg="green" if fix.safe else "yellow")
        yield f"{_gutter('', margin, '=')} {label} {printable(fix.title)}"


def _excerpt(marks: Sequence[Mark], lines: Sequence[str], margin: int) -> Iterator[str]:
    previous = None
    for mark in marks:
        number = mark.location.line
        if number > len(lines):
            continue
        line = lines[number - 1]
        start = mark.location.column - 1
        end = mark.location.end_column - 1 if mark.location.end_line == number else len(line)
        left = max(start - LEAD, 0)
        if previous is not None and number == previous + 2:
            yield f"{_gutter(number - 1, margin)} {_shown(lines[number - 2][:WIDTH])}".rstrip()
        elif previous is not None and number > previous + 2:
            yield _gutter("", margin, ":")
        if number != previous or left:
            yield f"{_gutter(number, margin)} {_shown(line[left : left + WIDTH])}".rstrip()
        indent = " " * _columns(line[left:start])
        underline = mark.symbol * max(_columns(line[start : min(end, left + WIDTH)]), 1)
        note = style(f"{underline} {printable(mark.label)}".rstrip(), fg=mark.colour, bold=True)
        yield f"{_gutter('', margin)} {indent}{note}"
        previous = number


def _gutter(number: int | str, margin: int, bar: str = "|") -> str:
    return style(f"{number:>{margin}} {bar}", fg="blue")


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _columns(text: str) -> int:
    return sum(
        2 if east_asian_width(char) in "WF" else 1 for char in _shown(text) if not combining(char)
    )
