"""An array of findings, with the field names that ruff uses."""

import json
from collections.abc import Sequence

from torchlint.core.diagnostics import Diagnostic, Fix, Location
from torchlint.engine.reports import Report
from torchlint.output.sources import Sources
from torchlint.rules.registry import RULES
from torchlint.source.file import SourceFile


def render(reports: Sequence[Report]) -> str:
    sources = Sources(reports)
    findings = [_finding(found, sources) for report in reports for found in report.diagnostics]
    return json.dumps(findings, indent=2) + "\n"


def _finding(diagnostic: Diagnostic, sources: Sources) -> dict[str, object]:
    location = diagnostic.location
    return {
        "code": diagnostic.code,
        "name": RULES[diagnostic.code].name,
        "severity": diagnostic.level,
        "message": diagnostic.message,
        "filename": location.path,
        **_range(location),
        "related": [
            {"message": other.label, "filename": other.location.path, **_range(other.location)}
            for other in diagnostic.related
        ],
        "fix": diagnostic.fix and _fix(diagnostic.fix, sources.at(location.path)),
    }


def _fix(fix: Fix, source: SourceFile) -> dict[str, object]:
    return {
        "applicability": "safe" if fix.safe else "unsafe",
        "message": fix.title,
        "edits": [
            {"content": edit.text, **_range(source.locate(edit.start, edit.end))}
            for edit in fix.edits
        ],
    }


def _range(location: Location) -> dict[str, object]:
    return {
        "cell": location.cell,
        "location": {"row": location.line, "column": location.column},
        "end_location": {"row": location.end_line, "column": location.end_column},
    }
