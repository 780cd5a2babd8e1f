"""The frames and the errors of a log."""

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from torchlint.tracebacks.lines import FRAME_LINES, clean_lines

# An exception's name, at the start of a line or after a launcher's or a logger's prefix.
PREFIX = r"(?:^(?:E )?|[\d:\])|>-] ?)"
MODULES = r"(?:[a-z_]\w{0,40}\.){0,9}"
ENDINGS = ("Error", "Exception", "Warning", "StopIteration")
EXCEPTION = re.compile(rf"{PREFIX}({MODULES}(?:[A-Z]\w{{0,60}})?(?:{'|'.join(ENDINGS)})(?::|$))")
# Below a traceback's last frame, any class will do.
ANY_EXCEPTION = re.compile(rf"(?:^|[\]|:)] )({MODULES}[A-Z]+[a-z]\w{{0,60}}(?:: |:?$))")
QUALIFIED_EXCEPTION = re.compile(r"(?:^|\]: )((?:[a-z_]\w{0,40}\.){1,9}[A-Z]+[a-z]\w{0,60}: )")
PATH = r"(?P<path>[^\s\"':│]+\.py)"
FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r"File \"(?P<path>[^\"]+)\", line (?P<line>\d+)(?P<inner_first> in )?",  # Python
        rf"^(?P<inner_first>#\d+) \S+ from {PATH}:(?P<line>\d+)",  # NCCL's flight recorder
        r"File (?P<path>[^\"]+?\.py):(?P<line>\d+)",  # IPython 8
        # pytest, rich and warnings
        rf"(?:^|[\s:]){PATH}:(?P<line>\d+)(?::? in |:$|: [A-Z]\w*(?::|$))",
        rf"(?:^| ){PATH} in [\w<>]+(?:\(|$)(?P<line>)",  # IPython 7, which Colab has
    )
)
ARROW = re.compile(r"(?:^| )(?:-*>|❱) ?(?P<line>\d+) (?P<code>.*)")
# How torch, torchrun, Slurm, mpirun and `spawn` mark the output of a rank.
RANK = re.compile(
    r"\[(?:rank|default) ?(\d{1,6})\]|^(\d{1,6}):(?: |$)|^\[\d+,(\d{1,6})\]|"
    r"Process (\d{1,6}) terminated",
    re.IGNORECASE,
)
# pytest's closing summary repeats the start of each error.
FAILED_TEST = re.compile(r"(?:^| )(?:FAILED|ERROR) (\S+\.py::.+?)(?: - |$)")
HEADER = "Traceback (most recent call last)"
# A log is kept or dropped in stretches of this many lines.
STRETCH = 1_000


@dataclass(frozen=True, slots=True)
class Frame:
    path: tuple[str, ...]  # its parts, as on the machine that wrote the log
    line: int
    # The log's line that ends with the frame's source, if it quotes that.
    quote: str
    position: int  # among the log's lines
    rank: int | None = None
    is_inner_first: bool = False  # its stack is printed with the most recent call first


@dataclass(frozen=True)
class Log:
    # With single spaces, and with whatever comes before an exception's name cut off.
    lines: tuple[str, ...]
    frames: tuple[Frame, ...]
    # The positions of the lines that start with an exception other than a warning.
    errors: tuple[int, ...]

    def search(self, pattern: str) -> tuple[re.Match[str], int] | None:
        """The last match, and the position of its first line. A terminal may have wrapped it."""
        compiled = re.compile(pattern, re.MULTILINE)
        for separator, text in self._joined.items():
            if matches := list(compiled.finditer(text)):
                return matches[-1], self._position(matches[-1].start(), len(separator))
        return None

    def find(self, pattern: str) -> int | None:
        found = self.search(pattern)
        return found[1] if found else None

    def traceback_of(self, position: int) -> list[Frame]:
        """The frames of the error whose message has this line, the outermost first."""
        own = max((at for at in self.errors if at <= position), default=position)
        # Ranks print the same error in turns, and pytest repeats its name with the last frame.
        name = self.lines[own].partition(":")[0]
        others = [at for at in self.errors if at < own and not self.lines[at].startswith(name)]
        headers = [at for at in range(position) if HEADER in self.lines[at]]
        start = max([-1, *others, *headers])
        end = position + FRAME_LINES
        return [
            frame
            for frame in self.frames
            if start < frame.position <= position
            or (start < frame.position < end and self.lines[frame.position] == name)
        ]

    @cached_property
    def _joined(self) -> dict[str, str]:
        return {separator: separator.join(self.lines) for separator in ("\n", " ", "")}

    def _position(self, offset: int, gap: int) -> int:
        for position, line in enumerate(self.lines):
            offset -= len(line) + gap
            if offset < 0:
                return position
        return len(self.lines) - 1


def read_log(stream: io.BufferedReader, patterns: Collection[str]) -> Log:
    """A log without the stretches that hold no frame, no error and none of the patterns."""
    lines = clean_lines(stream)
    kept: list[str] = []
    # The end of a dropped stretch may be the start of a message, and a kept one's may go on.
    dropped: list[str] = []
    goes_on = False
    while stretch := list(islice(lines, STRETCH)):
        part = _parse(dropped + stretch)
        matters = part.frames or part.errors or any(map(part.search, patterns))
        if matters or goes_on:
            kept += dropped + stretch
        dropped = [] if matters or goes_on else stretch[-FRAME_LINES:]
        goes_on = bool(matters)
    return _parse(kept)


def _parse(lines: list[str]) -> Log:
    frames = tuple(_frames(lines))
    starts = {at: start for at, line in enumerate(lines) if (start := _exception(line)) is not None}
    for frame, following in zip(frames, [*frames[1:], None], strict=False):
        end = following.position if following else len(lines)
        below = range(frame.position + 1, min(end, frame.position + FRAME_LINES))
        if lines[frame.position].startswith('File "') and starts.keys().isdisjoint(below):
            matches = ((at, ANY_EXCEPTION.search(lines[at])) for at in below)
            starts.update(islice(((at, match.start(1)) for at, match in matches if match), 1))
    cut = tuple(line[starts.get(at, 0) :] for at, line in enumerate(lines))
    errors = (at for at in sorted(starts) if not cut[at].partition(":")[0].endswith("Warning"))
    return Log(cut, frames, tuple(errors))


def _exception(line: str) -> int | None:
    """Where an exception's name starts."""
    may_name_one = any(ending in line for ending in ENDINGS)
    match = (may_name_one and EXCEPTION.search(line)) or QUALIFIED_EXCEPTION.search(line)
    return match.start(1) if match and not FAILED_TEST.search(line) else None


def _frames(lines: list[str]) -> Iterator[Frame]:
    headers = [
        (position, match)
        for position, line in enumerate(lines)
        if ".py" in line and (match := next(filter(None, (f.search(line) for f in FRAMES)), None))
    ]
    ends = [position for position, _ in headers[1:]] + [len(lines)]
    rank, scanned = None, 0
    for (position, header), end in zip(headers, ends, strict=False):
        for mark in filter(None, map(RANK.search, lines[scanned : position + 1])):
            rank = int(next(filter(None, mark.groups())))
        scanned = position + 1
        below = lines[position + 1 : min(end, position + FRAME_LINES)]
        # Notebooks and rich show several lines, and point at one.
        arrow = next(filter(None, map(ARROW.search, below)), None)
        number = header["line"] or (arrow and arrow["line"])
        quote = arrow["code"].strip(" │") if arrow else below[0] if below else ""
        if number and len(number) < 10:
            is_inner_first = bool(header.groupdict().get("inner_first"))
            yield Frame(
                parts_of(header["path"]), int(number), quote, position, rank, is_inner_first
            )


def parts_of(path: str) -> tuple[str, ...]:
    return tuple(re.split(r"[\\/]+", path))
