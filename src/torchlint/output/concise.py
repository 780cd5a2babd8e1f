"""One line for each finding: `path:line:col: CODE message`."""

from collections.abc import Sequence

from click import style

from torchlint.core.diagnostics import Diagnostic
from torchlint.engine.reports import Report
from torchlint.output.text import place, printable


def render(reports: Sequence[Report]) -> str:
    return "".join(f"{headline(found)}\n" for report in reports for found in report.diagnostics)


def headline(diagnostic: Diagnostic) -> str:
    where = style(place(diagnostic.location), bold=True)
    code = style(diagnostic.code, fg="red", bold=True)
    return f"{where}: {code} {printable(diagnostic.message)}"
