"""Changes as a patch that `git apply` and `patch -p1` accept."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff

from torchlint.engine.reports import Change, Report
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
    for line in diff_bytes(
        unified_diff, before, after, _header(b"a/" + name), _header(b"b/" + name)
    ):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _header(name: bytes) -> bytes:
    """A file's name as git writes it."""
    if NEEDS_QUOTES.search(name):
        return b'"%s"' % NEEDS_QUOTES.sub(lambda byte: b"\\%03o" % ord(byte[0]), name)
    return name + b"\t" if b" " in name else name
