"""One line for each finding: `path:line:col: CODE message`."""

from collections.abc import Sequence

from click import style

from torchlint.core.diagnostics import Diagnostic
from torchlint.engine.reports import Report
from torchlint.output.text import display_path, printable


def render(reports: Sequence[Report]) -> str:
    return "".join(f"{headline(found)}\n" for report in reports for found in report.diagnostics)


def headline(diagnostic: Diagnostic) -> str:
    location = diagnostic.location
    path = style(printable(display_path(location.path)), bold=True)
    code = style(diagnostic.code, fg="red", bold=True)
    return f"{path}:{location.line}:{location.column}: {code} {printable(diagnostic.message)}"
