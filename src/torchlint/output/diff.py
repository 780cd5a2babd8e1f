"""Changes as a patch that `git apply` and `patch -p1` accept."""

import io
import os
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff

from torchlint.engine.reports import Change, Report
from torchlint.output.text import display_path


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
    if b" " in name:
        name += b"\t"
    # To patch tools only LF ends a line, whereas splitlines() also breaks at CR.
    before, after = io.BytesIO(change.before).readlines(), io.BytesIO(change.after).readlines()
    for line in diff_bytes(unified_diff, before, after, b"a/" + name, b"b/" + name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
