"""A log as clean lines, whichever launcher, logger, notebook or terminal has marked it.

The log of a training run can be gigabytes long, so it is read as a stream.
"""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|\^\[)\[[0-9;?]*[A-Za-z]")
# A traceback inside a JSON or a Python string is all on one line.
QUOTED_TRACEBACK = re.compile(r"\\n +File \\?\"")
QUOTED_CHARACTERS = {r"\n": "\n", r"\"": '"', r"\'": "'", "\\\\": "\\"}
# Longer lines are wrapped, which bounds the cost of every pattern.
WIDTH = 2_000
LONGEST_READ = 1_000_000
DIGITS = b"0123456789"
# Once a line has come this often, with any numbers in it, another adds nothing.
REPEATS = 20
SHAPES_REMEMBERED = 50_000
# A frame's header is followed by its source, markers and perhaps the error.
FRAME_LINES = 12


def clean_lines(stream: io.BufferedReader) -> Iterator[str]:
    # PowerShell redirects output as UTF-16.
    is_wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with io.TextIOWrapper(stream, "utf-16" if is_wide else "utf-8-sig", "replace") as text:
        for raw in _without_repeats(iter(partial(text.readline, LONGEST_READ), "")):
            for line in _unquoted(COLOUR.sub("", raw)).splitlines():
                # A chat or a web form may have joined the lines.
                for part in " ".join(line.split()).replace(' File "', '\nFile "').splitlines():
                    yield from (part[at : at + WIDTH] for at in range(0, len(part), WIDTH))


def _without_repeats(lines: Iterable[str]) -> Iterator[str]:
    """Tracebacks stay whole."""
    seen: Counter[int] = Counter()
    protected = 0
    for line in lines:
        if "File " in line or "Traceback" in line:
            protected = FRAME_LINES
        if protected:
            protected -= 1
        else:
            shape = hash(line.encode().translate(None, DIGITS))  # much faster than on text
            if seen[shape] == REPEATS:
                continue
            if len(seen) == SHAPES_REMEMBERED:
                seen.clear()
            seen[shape] += 1
        yield line


def _unquoted(line: str) -> str:
    if not QUOTED_TRACEBACK.search(line):
        return line
    return re.sub(r"\\.", lambda escape: QUOTED_CHARACTERS.get(escape[0], escape[0]), line)
