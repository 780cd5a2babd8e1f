"""SARIF 2.1.0, for code scanning services and SARIF viewers."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from torchlint import __version__
from torchlint.core.diagnostics import Diagnostic, Fix, Location
from torchlint.engine.reports import Report
from torchlint.output.manual import page
from torchlint.output.sources import Sources
from torchlint.output.text import display_path, with_cell
from torchlint.rules.registry import RULES
from torchlint.rules.rule import Rule
from torchlint.source.file import SourceFile

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
WORKING_FOLDER = "%SRCROOT%"
# With the backslashes before it, which would undo its escape.
BRACKET = re.compile(r"(\\*)([\[\]])")


def render(reports: Sequence[Report]) -> str:
    sources = Sources(reports)
    found = [diagnostic for report in reports for diagnostic in report.diagnostics]
    codes = sorted({diagnostic.code for diagnostic in found})
    rules = [_rule(RULES[code]) for code in codes]
    run = {
        "tool": {"driver": {"name": "torchlint", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {
            WORKING_FOLDER: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}
        },
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, codes.index(each.code), sources) for each in found],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, object]:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": " ".join(rule.page.partition("\n## ")[0].split())},
        "help": {"text": page(rule), "markdown": page(rule)},
    }


def _result(diagnostic: Diagnostic, rule_index: int, sources: Sources) -> dict[str, object]:
    location = diagnostic.location
    result: dict[str, object] = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.level,
        "message": _message(with_cell(location, diagnostic.message)),
        "locations": [_location(location, sources)],
        "relatedLocations": [
            {
                "id": number,
                "message": _message(with_cell(other.location, other.label)),
                **_location(other.location, sources),
            }
            for number, other in enumerate(diagnostic.related, 1)
        ],
    }
    if diagnostic.fix:
        result["fixes"] = [_fix(diagnostic.fix, sources.at(location.path))]
    return result


def _fix(fix: Fix, source: SourceFile) -> dict[str, object]:
    replacements = [
        {
            "deletedRegion": _region(source.stored.locate(edit.start, edit.end)),
            "insertedContent": {"text": edit.text},
        }
        for edit in map(source.stored_edit, fix.edits)
    ]
    change = {"artifactLocation": _artifact(source.path), "replacements": replacements}
    return {
        "description": _message(fix.title if fix.safe else f"{fix.title} (unsafe)"),
        "artifactChanges": [change],
        "properties": {"applicability": "safe" if fix.safe else "unsafe"},
    }


def _message(text: str) -> dict[str, str]:
    """A message, escaped: in SARIF, `[0](x)` is a link and `{0}` a placeholder."""
    return {"text": BRACKET.sub(r"\1\1\\\2", text).replace("{", "{{").replace("}", "}}")}


def _location(location: Location, sources: Sources) -> dict[str, object]:
    region = _region(sources.in_file(location))
    return {"physicalLocation": {"artifactLocation": _artifact(location.path), "region": region}}


def _artifact(path: str) -> dict[str, str]:
    shown = display_path(path)
    if os.path.isabs(shown):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(shown.replace(os.sep, "/"))), "uriBaseId": WORKING_FOLDER}


def _region(location: Location) -> dict[str, int]:
    return {
        "startLine": location.line,
        "startColumn": location.column,
        "endLine": location.end_line,
        "endColumn": location.end_column,
    }
