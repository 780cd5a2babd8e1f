"""A run over many files."""

from collections.abc import Sequence
from dataclasses import replace

from torchlint.engine.reports import Report, Target, reading_order
from torchlint.engine.scheduling import Execution, check_all
from torchlint.source.errors import SourceError

MAX_PASSES = 10
IN_PROCESS = Execution()


def check_files(
    targets: Sequence[Target], fix: bool = False, execution: Execution = IN_PROCESS
) -> list[Report]:
    """A report for each target, in order. With `fix`, reports hold changes but none is written."""
    return check_all(targets, fix, execution)


def fix_files(targets: Sequence[Target], execution: Execution = IN_PROCESS) -> list[Report]:
    """Fix files on disk, and report what is left.

    A fix in one file can change the findings of those that import it, so they get another pass.
    Files are written only between passes, so the order of checking makes no difference.
    """
    reports: dict[str, Report] = {}
    pending = list(targets)
    for _ in range(MAX_PASSES):
        written = set()
        for report in map(write_change, check_files(pending, fix=True, execution=execution)):
            path = report.target.path
            if report.change:
                written.add(path)
            reports[path] = _after(reports.get(path), report)
        pending = [
            report.target
            for path, report in reports.items()
            if (report.consulted & written) - {path}
        ]
        if not pending:
            break
    return list(reports.values())


def write_change(report: Report) -> Report:
    if report.change is None:
        return report
    from torchlint.engine.writing import replace_file

    try:
        replace_file(report.target.path, report.change.before, report.change.after)
    except SourceError as error:
        diagnostics = list(report.change.diagnostics_before)
        if error.cause.value in report.target.settings.codes:
            diagnostics.append(error.diagnostic(report.target.path))
        return replace(
            report, diagnostics=tuple(sorted(diagnostics, key=reading_order)), change=None
        )
    return report


def _after(earlier: Report | None, later: Report) -> Report:
    """`later`, with the changes of both passes as one."""
    if earlier is None or earlier.change is None:
        return later
    if later.change is None:
        return replace(later, change=earlier.change)
    count = earlier.change.fix_count + later.change.fix_count
    return replace(later, change=replace(earlier.change, after=later.change.after, fix_count=count))
