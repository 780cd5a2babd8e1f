"""Workflow commands, which GitHub Actions shows as annotations."""

import os
from collections.abc import Sequence

from torchlint.core.diagnostics import Diagnostic
from torchlint.engine.reports import Report
from torchlint.output.sources import Sources
from torchlint.output.text import display_path, place, printable
from torchlint.rules.registry import RULES

MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
PROPERTY_ESCAPES = MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render(reports: Sequence[Report]) -> str:
    sources = Sources(reports)
    return "".join(_command(found, sources) for report in reports for found in report.diagnostics)


def _command(diagnostic: Diagnostic, sources: Sources) -> str:
    location = sources.in_file(diagnostic.location)
    properties: dict[str, object] = {
        "title": f"torchlint {diagnostic.code} ({RULES[diagnostic.code].name})",
        "file": _in_repository(location.path),
        "line": location.line,
        "endLine": location.end_line,
    }
    # GitHub takes columns only within one line.
    if location.line == location.end_line:
        properties |= {"col": location.column, "endColumn": location.end_column}
    # The job's log shows only the message, so that gives the place too.
    lines = [f"{place(diagnostic.location)}: {diagnostic.code} {diagnostic.message}"]
    lines += [f"{place(other.location)}: {other.label}" for other in diagnostic.related]
    head = ",".join(f"{k}={str(v).translate(PROPERTY_ESCAPES)}" for k, v in properties.items())
    message = "\n".join(map(printable, lines)).translate(MESSAGE_ESCAPES)
    return f"::{diagnostic.level} {printable(head)}::{message}\n"


def _in_repository(path: str) -> str:
    """A step may run in a subfolder, but annotations count from the repository's root."""
    if root := os.environ.get("GITHUB_WORKSPACE"):
        path = path.removeprefix(os.path.join(root, ""))
    return display_path(path).replace(os.sep, "/")
