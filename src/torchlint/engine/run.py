"""A run over many files."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from torchlint.engine.reports import Report, Target, Unsaved, reading_order
from torchlint.engine.scheduling import Execution, check_all, temporary_folder
from torchlint.source.decoding import NOTEBOOK_SUFFIX, decode
from torchlint.source.errors import SourceError

MAX_PASSES = 10
IN_PROCESS = Execution()


def check_files(targets: Sequence[Target], execution: Execution = IN_PROCESS) -> list[Report]:
    """A report for each target, in order."""
    return check_all(targets, False, execution, _unsaved(targets))


def fix_files(
    targets: Sequence[Target], execution: Execution = IN_PROCESS, write: bool = True
) -> list[Report]:
    """Fix files, on disk or only in their reports, and report what is left.

    A fix in one file can change the findings of others, so a change brings another pass, in which
    the cache answers for most files. Changes take effect only between passes, so the order of
    checking makes no difference.
    """
    reports: dict[str, Report] = {}
    with ExitStack() as cleanup:
        if execution.cache_folder is None:
            execution = replace(execution, cache_folder=temporary_folder(cleanup))
        for _ in range(MAX_PASSES):
            is_changed = False
            found = check_all(targets, True, execution, _unsaved(targets))
            for report in map(write_change, found) if write else found:
                is_changed |= report.change is not None
                reports[report.target.path] = _after(reports.get(report.target.path), report)
            if not is_changed:
                break
            targets = targets if write else list(map(_as_fixed, reports.values()))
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


def _as_fixed(report: Report) -> Target:
    return replace(report.target, content=report.change.after) if report.change else report.target


def _unsaved(targets: Sequence[Target]) -> Unsaved:
    """Nothing imports a notebook, nor a text that cannot be decoded."""
    found = {}
    for target in targets:
        if target.content is not None and not target.path.endswith(NOTEBOOK_SUFFIX):
            with suppress(SourceError):
                found[os.path.realpath(target.path)] = decode(
                    target.path, target.content
                ).stored.text
    return found


def _after(earlier: Report | None, later: Report) -> Report:
    """`later`, with the changes of both passes as one."""
    if earlier is None:
        return later
    met_again = later.change.diagnostics_before if later.change else later.diagnostics
    cured = earlier.cured_elsewhere + max(len(earlier.diagnostics) - len(met_again), 0)
    change = earlier.change or later.change
    if earlier.change and later.change:
        count = earlier.change.fix_count + later.change.fix_count
        change = replace(earlier.change, after=later.change.after, fix_count=count)
    return replace(later, target=earlier.target, change=change, cured_elsewhere=cured)
