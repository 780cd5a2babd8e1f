"""The ordinary run: check files, perhaps change them, and report."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from torchlint.cli import printing
from torchlint.cli.request import STDIN, Request
from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import ConfigurationError
from torchlint.engine.checker import reportable
from torchlint.engine.configuration import Configurations
from torchlint.engine.discovery import absolute, discover, is_excluded
from torchlint.engine.holding import shown
from torchlint.engine.reports import Report, Target
from torchlint.engine.run import check_files, fix_files, write_change
from torchlint.engine.scheduling import Execution, Interrupted
from torchlint.output.progress import progress_line
from torchlint.output.summary import count_elsewhere, count_held_back, summarize
from torchlint.project.layout import find_root
from torchlint.project.store import CACHE_FOLDER, Store
from torchlint.source.garbage import collection_between_files_only


def check(request: Request) -> bool:
    """Whether anything is left for the user to do."""
    piped = read_stdin() if request.reads_stdin else None
    try:
        reports = run(find_targets(request, piped), request)
    except Interrupted as interrupt:
        printing.print_unfinished(interrupt.reports, request)
        raise
    if request.diff:
        printing.print_patch(reports, request)
    elif piped is not None and (request.fix or request.add_noqa):
        # An editor replaces its buffer with this, so it is printed even if nothing changed.
        printing.print_source(next((r.change.after for r in reports if r.change), piped))
        printing.print_findings(reports, request, to_stderr=True)
    else:
        printing.print_findings(reports, request)
    printing.print_notes(
        [
            summarize(reports, request.diff, request.add_noqa),
            *count_held_back(reports),
            *count_elsewhere(list(_elsewhere(reports, request))),
        ]
    )
    return any(report.diagnostics or (request.diff and report.change) for report in reports)


def _elsewhere(reports: Sequence[Report], request: Request) -> Iterator[Diagnostic]:
    """The findings outside the named files that a run on their own files would print."""
    configurations = Configurations(request.options, request.config)
    for source, found in (pair for report in reports for pair in report.elsewhere):
        with suppress(ConfigurationError):
            if not is_excluded(source.path, configurations):
                yield from shown(reportable(found, source, configurations.settings(source.path)))


def read_stdin() -> bytes:
    return sys.stdin.buffer.read() if sys.stdin else b""


def find_targets(request: Request, piped: bytes | None = None) -> list[Target]:
    configurations = Configurations(request.options, request.config)
    if piped is None:
        targets = discover(request.paths or ["."], configurations, request.force_exclude)
    else:
        path = absolute(request.stdin_filename or STDIN)
        skip = request.force_exclude and is_excluded(path, configurations)
        targets = [] if skip else [Target(path, configurations.settings(path), piped)]
    printing.check_output_file(request, targets)
    return targets


@collection_between_files_only()
def run(targets: Sequence[Target], request: Request) -> list[Report]:
    writes = not request.diff and not request.reads_stdin
    cache_folder = _cache_folder(request)
    with _tidied_if_interrupted(cache_folder), progress_line() as on_progress:
        execution = Execution(request.jobs, cache_folder, on_progress)
        if request.add_noqa:
            from torchlint.engine.silencing import silence

            reports = map(silence, check_files(targets, execution=execution))
            return list(map(write_change, reports) if writes else reports)
        if request.fix or request.diff:
            return fix_files(targets, execution, writes)
        return check_files(targets, execution=execution)


@contextmanager
def _tidied_if_interrupted(cache_folder: str | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if cache_folder:
            Store(cache_folder).remove_unfinished()
        raise


def _cache_folder(request: Request) -> str | None:
    if request.no_cache:
        return None
    return request.cache_dir or os.path.join(find_root(os.getcwd()) or os.getcwd(), CACHE_FOLDER)
