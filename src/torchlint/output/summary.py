"""The closing lines of a run."""

from collections import defaultdict
from collections.abc import Sequence

from torchlint.core.diagnostics import Diagnostic
from torchlint.engine.reports import Report, is_applicable
from torchlint.engine.selection import CUT_OFF
from torchlint.output.text import counted, display_path, printable

_MOST_PATHS = 10


def summarize(reports: Sequence[Report], is_preview: bool = False, adds_noqa: bool = False) -> str:
    if not reports:
        return "No Python files to check."
    found = [(d, report.target.settings) for report in reports for d in report.diagnostics]
    changes = [report.change for report in reports if report.change]
    sentences = [f"Checked {counted(len(reports), 'file')}:"]
    if changes:
        elsewhere = sum(report.cured_elsewhere for report in reports)
        fixed = counted(sum(change.fix_count for change in changes) + elsewhere, "problem")
        would, did = ("silence", "silenced") if adds_noqa else ("fix", "fixed")
        verb = f"would {would}" if is_preview else did
        sentences.append(f"{verb} {fixed} in {counted(len(changes), 'file')}, {len(found)} left.")
    else:
        sentences.append(f"found {counted(len(found), 'problem')}." if found else "no problems.")
    applicable = sum(is_applicable(*pair) for pair in found)
    unsafe = sum(diagnostic.fix is not None for diagnostic, _ in found) - applicable
    if applicable:
        sentences.append(f"{applicable} can be fixed with --fix.")
    if unsafe:
        more = " more" if applicable else ""
        sentences.append(f"{unsafe}{more} can be fixed with --fix --unsafe-fixes.")
    if silenced := sum(report.silenced for report in reports):
        sentences.append(f"A file-level noqa silenced {counted(silenced, 'finding')}.")
    if cut_offs := sum(report.cut_offs for report in reports):
        is_listed = any(diagnostic.code == CUT_OFF for diagnostic, _ in found)
        end = f" ({CUT_OFF})" if is_listed else f": add --extend-select {CUT_OFF} to see where"
        sentences.append(f"The analysis was cut short in {counted(cut_offs, 'place')}{end}.")
    return " ".join(sentences)


def count_held_back(reports: Sequence[Report]) -> list[str]:
    """A line for each reason why findings were held back."""
    by_reason = defaultdict(list)
    for code, hold in (pair for report in reports for pair in report.held_back):
        by_reason[hold.reason, bool(hold.shown_by)].append(code)
    lines = []
    for (reason, is_selectable), codes in sorted(by_reason.items()):
        listed = ",".join(sorted(set(codes)))
        option = f"--extend-select {listed}" if is_selectable else "--show-held-back"
        count = counted(len(codes), "finding")
        lines.append(f"Held back {count} about {reason}: add {option} to see all.")
    return lines


def count_elsewhere(found: Sequence[Diagnostic]) -> list[str]:
    """A line about the faults that the named files lead to in others."""
    paths = sorted({printable(display_path(each.location.path)) for each in found})
    if not paths:
        return []
    listed = ", ".join(paths[:_MOST_PATHS])
    more = f" and {len(paths) - _MOST_PATHS} more" if len(paths) > _MOST_PATHS else ""
    count = counted(len(found), "problem")
    return [f"Also found {count} in other files that this code uses: check {listed}{more}."]
