"""Who analyses which file: the cache if it can, then this process or a number of workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TypeVar

from torchlint.engine.analyses import Analysis, failed
from torchlint.engine.checker import Batch, Checker, File, Routed, report, route
from torchlint.engine.ordering import Task, plan
from torchlint.engine.reports import Elsewhere, Report, Target, Unsaved
from torchlint.engine.routing import Routes
from torchlint.engine.stack import on_deep_stack
from torchlint.project.store import Store
from torchlint.source.errors import Cause, SourceError
from torchlint.source.garbage import collection_paused

# With less source than this to check, a worker costs about as much to start as it saves.
BYTES_PER_WORKER = 150_000
# Windows cannot wait on more.
MAX_WORKERS = 60

Work = TypeVar("Work", Task, Routed)
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Execution:
    """How a run is carried out, which never changes what it reports."""

    # None for as many processes as help.
    jobs: int | None = 1
    cache_folder: str | None = None
    # Told how many of the files that are not cached are done, of how many, and which is next.
    on_progress: Callable[[int, int, str], None] = lambda done, total, path: None


class Interrupted(KeyboardInterrupt):
    """An interrupt, with what had been found by then."""

    def __init__(self, reports: list[Report]) -> None:
        self.reports = reports


@collection_paused()
def check_all(
    targets: Sequence[Target], fix: bool, execution: Execution, unsaved: Unsaved | None = None
) -> list[Report]:
    store = Store(execution.cache_folder) if execution.cache_folder else None
    checker = Checker(store, unsaved)
    opened = on_deep_stack(lambda: list(map(checker.read, targets)))
    reports = {each.target.path: each for each in opened if isinstance(each, Report)}
    batches = on_deep_stack(lambda: checker.batches(f for f in opened if isinstance(f, File)))
    analyses = on_deep_stack(lambda: [list(_cached(checker, batch)) for batch in batches])
    tasks = plan(batches, analyses)
    with ExitStack() as cleanup:
        pool = _Pool(checker, store, unsaved, execution, cleanup)
        try:
            for task, analysis in pool.run(tasks, _analyse, _lost_analysis):
                analyses[task.batch].append(analysis)
        except KeyboardInterrupt:
            so_far = (
                report(route(file, batch, routes, is_whole=False))
                for batch, routes in zip(batches, map(Routes, analyses), strict=True)
                for file in batch.files
            )
            raise Interrupted(sorted(so_far, key=lambda each: each.target.path)) from None
        routed = on_deep_stack(lambda: _routed(batches, analyses, checker, targets))
        fixable = [each for each, _ in routed if fix and each.is_fixable]
        fixed = {each.path: result for each, result in pool.run(fixable, Checker.fix, _lost_fix)}
        for each, elsewhere in routed:
            result = fixed.get(each.path) or on_deep_stack(partial(report, each))
            reports[each.path] = replace(result, elsewhere=elsewhere)
    if tasks and store:
        store.prune()
    return [reports[target.path] for target in targets]


def _cached(checker: Checker, batch: Batch) -> Iterator[Analysis]:
    return filter(None, map(checker.analyser.cached, batch.jobs.values()))


def _routed(
    batches: list[Batch],
    analyses: list[list[Analysis]],
    checker: Checker,
    targets: Sequence[Target],
) -> list[tuple[Routed, Elsewhere]]:
    """Each file's findings, and those that its entries prove in files that were not named."""
    named = {os.path.realpath(target.path) for target in targets}
    found = []
    for batch, routes in zip(batches, map(Routes, analyses), strict=True):
        for file in batch.files:
            project, reached = checker.analyser.project(file.job.limits), []
            for path in sorted(routes.reached_from(file.target.path)):
                if os.path.realpath(path) not in named and (source := project.read_source(path)):
                    named.add(os.path.realpath(path))
                    reached.append((source, routes.to(source, file.job.codes)))
            found.append((route(file, batch, routes), tuple(reached)))
    return found


class _Pool:
    def __init__(
        self,
        checker: Checker,
        store: Store | None,
        unsaved: Unsaved | None,
        execution: Execution,
        cleanup: ExitStack,
    ) -> None:
        self._checker, self._store, self._unsaved = checker, store, unsaved
        self._execution, self._cleanup = execution, cleanup

    def run(
        self,
        tasks: Sequence[Work],
        performer: Callable[[Checker, Work], Result],
        lost: Callable[[Work, int | None], Result],
    ) -> Iterator[tuple[Work, Result]]:
        """Each task with its result, as they finish."""
        count = _process_count([task.size for task in tasks], self._execution.jobs)
        if count == 1:
            results = ((task, performer(self._checker, task)) for task in tasks)
        else:
            from torchlint.engine.workers import run_in_workers, start_method

            if start_method() == "fork":
                _import_everything()
            if self._store is None and (folder := temporary_folder(self._cleanup)):
                self._store = Store(folder)
            prepare = partial(_prepare, performer, self._store, self._unsaved)
            results = run_in_workers(prepare, tasks, count, lost)
        unfinished = {id(task): task.path for task in tasks}
        self._cleanup.enter_context(closing(results))
        while unfinished:
            done = len(tasks) - len(unfinished)
            self._execution.on_progress(done, len(tasks), next(iter(unfinished.values())))
            task, result = next(results)
            del unfinished[id(task)]
            yield task, result
        results.close()


def _process_count(sizes: Sequence[int], jobs: int | None) -> int:
    if jobs is None:
        jobs = min(_usable_cores(), sum(sizes) // BYTES_PER_WORKER)
    return max(1, min(jobs, len(sizes), MAX_WORKERS))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def temporary_folder(cleanup: ExitStack) -> str | None:
    """A folder for a cache that only passes results between workers, or a fix's passes."""
    from tempfile import TemporaryDirectory

    try:
        folder = TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True)
    except OSError:
        return None
    return cleanup.enter_context(folder)


def _import_everything() -> None:
    with collection_paused():
        import_module("torchlint.ir.lowering")
        import_module("torchlint.rules.registry")


def _prepare(
    performer: Callable[[Checker, Work], Result], store: Store | None, unsaved: Unsaved | None
) -> Callable[[Work], Result]:
    return partial(performer, Checker(store, unsaved))


def _analyse(checker: Checker, task: Task) -> Analysis:
    return checker.analyser.attempt(task.job, keep=task.seems_imported)


def _lost_analysis(task: Task, status: int | None) -> Analysis:
    return failed(task.job, _death("checked", "checking", status))


def _lost_fix(routed: Routed, status: int | None) -> Report:
    return report(routed, _death("fixed", "fixing", status))


def _death(done: str, doing: str, status: int | None) -> SourceError:
    how = f"signal {-status}" if status and status < 0 else f"exit status {status}"
    return SourceError(Cause.INTERNAL, f"not {done}: the process {doing} it died ({how})")
