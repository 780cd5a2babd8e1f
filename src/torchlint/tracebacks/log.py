"""Reading a log, whichever launcher, logger, notebook or terminal has marked it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[0-9;?]*[A-Za-z]")
# A traceback inside a JSON or a Python string is all on one line.
QUOTED_TRACEBACK = re.compile(r"\\n +File \\?\"")
QUOTED_CHARACTERS = {r"\n": "\n", r"\"": '"', r"\'": "'", "\\\\": "\\"}
# An exception's name, at the start of a line or after a launcher's or a logger's prefix.
EXCEPTION = re.compile(
    r"(?:^(?:E )?|[\d:\])|>-] ?)((?:[a-z_]\w{0,40}\.){0,9}(?:[A-Z]\w{0,60})?"
    r"(?:Error|Exception|Warning|StopIteration)(?::|$))"
)
PATH = r"(?P<path>[^\s\"':│]+\.py)"
FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r"File \"(?P<path>[^\"]+)\", line (?P<line>\d+)",  # Python
        r"File (?P<path>[^\"]+?\.py):(?P<line>\d+)",  # IPython 8
        rf"(?:^|[\s:]){PATH}:(?P<line>\d+)(?::| in )",  # pytest, rich and warnings
        rf"(?:^| ){PATH} in [\w<>]+(?:\(|$)(?P<line>)",  # IPython 7, which Colab has
    )
)
ARROW = re.compile(r"(?:^| )(?:-*>|❱) ?(?P<line>\d+) (?P<code>.*)")
# Longer lines are wrapped, which bounds the cost of the patterns above.
WIDTH = 2_000


@dataclass(frozen=True, slots=True)
class Frame:
    path: tuple[str, ...]  # its parts, as on the machine that wrote the log
    line: int
    # The log's line that ends with the frame's source, if it quotes that.
    quote: str
    position: int  # among the log's lines


@dataclass(frozen=True)
class Log:
    # With single spaces, and with whatever comes before an exception's name cut off.
    lines: tuple[str, ...]
    frames: tuple[Frame, ...]

    def find(self, pattern: str) -> int | None:
        """The position of the last line on which a match starts. A terminal may have wrapped it."""
        compiled = re.compile(pattern, re.MULTILINE)
        for separator, text in self._joined.items():
            if matches := list(compiled.finditer(text)):
                return self._position(matches[-1].start(), len(separator))
        return None

    def last_error(self) -> str | None:
        errors = (line for line in reversed(self.lines) if EXCEPTION.match(line))
        return next((line for line in errors if "Warning:" not in line), None)

    @cached_property
    def _joined(self) -> dict[str, str]:
        return {separator: separator.join(self.lines) for separator in ("\n", " ", "")}

    def _position(self, offset: int, gap: int) -> int:
        for position, line in enumerate(self.lines):
            offset -= len(line) + gap
            if offset < 0:
                return position
        return len(self.lines) - 1


def read_log(data: bytes) -> Log:
    # PowerShell redirects output as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = COLOUR.sub("", data.decode("utf-16" if is_wide else "utf-8-sig", "replace"))
    lines = list(_lines(text))
    return Log(tuple(map(_from_exception, lines)), tuple(_frames(lines)))


def _lines(text: str) -> Iterator[str]:
    for raw in text.splitlines():
        for line in _unquoted(raw).splitlines():
            # A chat or a web form may have joined the lines.
            for part in " ".join(line.split()).replace(' File "', '\nFile "').splitlines():
                yield from (part[at : at + WIDTH] for at in range(0, len(part), WIDTH))


def _unquoted(line: str) -> str:
    if not QUOTED_TRACEBACK.search(line):
        return line
    return re.sub(r"\\.", lambda escape: QUOTED_CHARACTERS.get(escape[0], escape[0]), line)


def _from_exception(line: str) -> str:
    may_name_one = any(word in line for word in ("Error", "Exception", "Warning", "StopIteration"))
    match = EXCEPTION.search(line) if may_name_one else None
    return line[match.start(1) :] if match else line


def _frames(lines: list[str]) -> Iterator[Frame]:
    headers = [
        (position, match)
        for position, line in enumerate(lines)
        if ".py" in line and (match := next(filter(None, (f.search(line) for f in FRAMES)), None))
    ]
    ends = [position for position, _ in headers[1:]] + [len(lines)]
    for (position, header), end in zip(headers, ends, strict=False):
        below = lines[position + 1 : min(end, position + 12)]
        # Notebooks and rich show several lines, and point at one.
        arrow = next(filter(None, map(ARROW.search, below)), None)
        number = header["line"] or (arrow and arrow["line"])
        quote = arrow["code"].strip(" │") if arrow else below[0] if below else ""
        if number and len(number) < 10:
            yield Frame(tuple(re.split(r"[\\/]+", header["path"])), int(number), quote, position)
