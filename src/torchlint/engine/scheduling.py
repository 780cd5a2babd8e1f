"""Who checks which file: the cache if it can, then this process or a number of workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from torchlint.engine.checker import Checker
from torchlint.engine.findings import Findings, NotCached
from torchlint.engine.ordering import Step, plan
from torchlint.engine.reports import Report, Target, Unsaved
from torchlint.engine.stack import on_deep_stack
from torchlint.project.store import Store
from torchlint.source.errors import Cause, SourceError
from torchlint.source.garbage import collection_paused

# With less source than this to check, a worker costs about as much to start as it saves.
BYTES_PER_WORKER = 150_000
# Windows cannot wait on more.
MAX_WORKERS = 60


@dataclass(frozen=True, slots=True)
class Execution:
    """How a run is carried out, which never changes what it reports."""

    # None for as many processes as help.
    jobs: int | None = 1
    cache_folder: str | None = None
    # Told how many steps of the work that is not cached are done, and how many there are.
    on_progress: Callable[[int, int], None] = lambda done, total: None


def check_all(
    targets: Sequence[Target], fix: bool, execution: Execution, unsaved: Unsaved | None = None
) -> list[Report]:
    store = Store(execution.cache_folder) if execution.cache_folder else None
    reports = on_deep_stack(lambda: dict(_cached(targets, fix, store, unsaved))) if store else {}
    steps = plan({index: target for index, target in enumerate(targets) if index not in reports})
    if steps:
        reports.update(_check(steps, fix, store, execution, unsaved))
        if store:
            store.prune()
    return [reports[index] for index in range(len(targets))]


def _cached(
    targets: Sequence[Target], fix: bool, store: Store, unsaved: Unsaved | None
) -> Iterator[tuple[int, Report]]:
    checker = Checker(Findings(store, cached_only=True), unsaved)
    for index, target in enumerate(targets):
        with suppress(NotCached):
            yield index, checker.check(target, fix)


def _check(
    steps: list[Step], fix: bool, store: Store | None, execution: Execution, unsaved: Unsaved | None
) -> dict[int, Report]:
    count = _process_count(steps, execution.jobs)
    with ExitStack() as cleanup:
        if count == 1:
            perform = _performer(store, fix, unsaved)
            results = ((step, perform(step)) for step in steps)
        else:
            from torchlint.engine.workers import run_in_workers, start_method

            if start_method() == "fork":
                _import_everything()
            store = store or _temporary_store(cleanup)
            results = run_in_workers(partial(_performer, store, fix, unsaved), steps, count, _lost)
        reports = {}
        for done, (step, report) in enumerate(cleanup.enter_context(closing(results)), 1):
            reports[step.index] = report
            execution.on_progress(done, len(steps))
        return reports


def _process_count(steps: Sequence[Step], jobs: int | None) -> int:
    if jobs is None:
        jobs = min(_usable_cores(), sum(step.size for step in steps) // BYTES_PER_WORKER)
    return max(1, min(jobs, len(steps), MAX_WORKERS))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _temporary_store(cleanup: ExitStack) -> Store | None:
    """Workers pass lowered modules to each other through a store, even if none is to be kept."""
    from tempfile import TemporaryDirectory

    try:
        folder = TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True)
    except OSError:
        return None
    return Store(cleanup.enter_context(folder))


def _import_everything() -> None:
    with collection_paused():
        import_module("torchlint.ir.lowering")
        import_module("torchlint.rules.registry")


def _performer(store: Store | None, fix: bool, unsaved: Unsaved | None) -> Callable[[Step], Report]:
    checker = Checker(Findings(store), unsaved)
    return lambda step: checker.check(step.target, fix, keep=step.seems_imported)


def _lost(step: Step, status: int | None) -> Report:
    how = f"signal {-status}" if status and status < 0 else f"exit status {status}"
    error = SourceError(Cause.INTERNAL, f"not checked: the process checking it died ({how})")
    is_selected = Cause.INTERNAL.value in step.target.settings.codes
    return Report(step.target, (error.diagnostic(step.target.path),) if is_selected else ())
