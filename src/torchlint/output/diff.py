"""Changes as a patch that `git apply` and `patch -p1` accept."""

import io
import os
import re
from collections.abc import Iterator, Sequence

from torchlint.engine.reports import Change, Report
from torchlint.fixes.line_diff import LineMatcher
from torchlint.output.text import display_path

NEEDS_QUOTES = re.compile(rb'[\x00-\x1f\x7f"\\]')


def render(reports: Sequence[Report]) -> bytes:
    """Bytes, since every file keeps its own encoding and line ends."""
    return b"".join(
        line
        for report in reports
        if report.change
        for line in _patch(report.target.path, report.change)
    )


def _patch(path: str, change: Change) -> Iterator[bytes]:
    name = os.fsencode(display_path(path).replace(os.sep, "/").lstrip("/"))
    # To patch tools only LF ends a line, whereas splitlines() also breaks at CR.
    before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
    yield b"--- %s\n+++ %s\n" % (_header(b"a/" + name), _header(b"b/" + name))
    for hunk in LineMatcher(before, after).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        yield b"@@ -%s +%s @@\n" % (_range(first[1], last[2]), _range(first[3], last[4]))
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from _marked(b" " if tag == "equal" else b"-", before[old_start:old_end])
            if tag != "equal":
                yield from _marked(b"+", after[new_start:new_end])


def _range(start: int, end: int) -> bytes:
    """An empty range is named by the line before it."""
    return b"%d" % end if end - start == 1 else b"%d,%d" % (min(start + 1, end), end - start)


def _marked(sign: bytes, lines: Sequence[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _header(name: bytes) -> bytes:
    """A file's name as git writes it."""
    if NEEDS_QUOTES.search(name):
        return b'"%s"' % NEEDS_QUOTES.sub(lambda byte: b"\\%03o" % ord(byte[0]), name)
    return name + b"\t" if b" " in name else name
