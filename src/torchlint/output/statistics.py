"""How many findings each rule has, most first."""

import json
from collections import Counter
from collections.abc import Sequence

from torchlint.engine.reports import Report, is_applicable
from torchlint.rules.registry import RULES


def render_table(reports: Sequence[Report]) -> str:
    rows = _count(reports)
    width = max((len(str(count)) for _, count, _ in rows), default=0)
    return "".join(
        f"{count:>{width}}\t{code}\t[{'*' if fixable == count else '-' if fixable else ' '}] "
        f"{RULES[code].name}\n"
        for code, count, fixable in rows
    )


def render_json(reports: Sequence[Report]) -> str:
    rows = [
        {"code": code, "name": RULES[code].name, "count": count, "fixable_count": fixable}
        for code, count, fixable in _count(reports)
    ]
    return json.dumps(rows, indent=2) + "\n"


def _count(reports: Sequence[Report]) -> list[tuple[str, int, int]]:
    counts: Counter[str] = Counter()
    fixable: Counter[str] = Counter()
    for report in reports:
        for diagnostic in report.diagnostics:
            counts[diagnostic.code] += 1
            fixable[diagnostic.code] += is_applicable(diagnostic, report.target.settings)
    codes = sorted(counts, key=lambda code: (-counts[code], code))
    return [(code, counts[code], fixable[code]) for code in codes]
