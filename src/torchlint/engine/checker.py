"""Checking and fixing files in memory: which entries must run, and what each file is then told."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

from torchlint.core.diagnostics import Diagnostic, Fact, HeldBack, SilencedByFile
from torchlint.core.settings import Settings
from torchlint.engine.analyses import Analyser, Job
from torchlint.engine.failures import as_diagnostic
from torchlint.engine.fixing import fix_file
from torchlint.engine.holding import settled, shown
from torchlint.engine.reports import (
    Change,
    Report,
    Target,
    Unsaved,
    fingerprint,
    is_applicable,
    reading_order,
)
from torchlint.engine.routing import Routes
from torchlint.engine.selection import CUT_OFF, UNCHECKED_FILES, UNUSED_NOQA
from torchlint.engine.stack import on_deep_stack
from torchlint.project.environments import Environments
from torchlint.project.store import Store
from torchlint.rules.codes import defaults
from torchlint.source.decoding import check_size, decode, limits_on_disk, read_bytes
from torchlint.source.file import SourceFile
from torchlint.source.garbage import collection_paused
from torchlint.source.suppression import Suppressions

_LEFT_OUT = "not every file that may use this one was run; check their folders too"


@dataclass(frozen=True, slots=True)
class File:
    """A target that has been read."""

    target: Target
    data: bytes
    job: Job


@dataclass(slots=True)
class Batch:
    """Files with the same environment and limits, and the jobs that can report on them."""

    files: list[File]
    jobs: dict[str, Job] = field(default_factory=dict)  # by path: theirs, and their callers'
    is_cut_off: bool = False  # some callers are past the limits


@dataclass(frozen=True, slots=True)
class Routed:
    """A file with its findings, and what it takes to work them out again after a fix."""

    file: File
    found: list[Diagnostic]  # silenced ones included
    callers: list[Job]  # those that gave any of them
    facts: frozenset[Fact]
    consulted: frozenset[str]

    @property
    def path(self) -> str:
        return self.file.target.path

    @property
    def size(self) -> int:
        return len(self.file.data)

    @property
    def is_fixable(self) -> bool:
        settings = self.file.target.settings
        left = reportable(self.found, self.file.job.source, settings)
        return any(is_applicable(diagnostic, settings) for diagnostic in left)


class Checker:
    def __init__(self, store: Store | None = None, unsaved: Unsaved | None = None) -> None:
        self.analyser = Analyser(store, unsaved)
        self._environments = Environments(store)

    def check(self, target: Target, fix: bool = False) -> Report:
        """One file's findings, after its fixes if `fix`, worked out in this process."""
        return on_deep_stack(lambda: self._check(target, fix))

    def check_alone(self, target: Target, only: frozenset[str] | None = None) -> Report:
        """What the file's own entries settle, or some of them, whatever its callers do."""
        return on_deep_stack(lambda: self._check(target, False, is_whole=False, only=only))

    def touched(self, target: Target, lines: Iterable[int]) -> frozenset[str] | None:
        """The definitions that an edit of these lines bears on, if they are a small part."""
        from torchlint.analysis.plan import edits

        def find() -> frozenset[str] | None:
            if isinstance(file := self.read(target), File):
                project = self.analyser.project(file.job.limits)
                return edits.touched(project.load(file.job.source), lines)
            return None

        try:
            return on_deep_stack(find)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:
            return None  # the check of the whole file reports it

    def _check(
        self, target: Target, fix: bool, is_whole: bool = True, only: frozenset[str] | None = None
    ) -> Report:
        file = self.read(target)
        if isinstance(file, Report):
            return file
        project = self.analyser.project(file.job.limits)
        alone = Batch([file], {target.path: replace(file.job, only=only)})
        with nullcontext() if target.content is None else project.replacing(file.job.source):
            [batch] = self.batches([file]) if is_whole else [alone]
            routes = Routes(map(self.analyser.attempt, batch.jobs.values()))
            routed = route(file, batch, routes, is_whole)
        return self.fix(routed) if fix and routed.is_fixable else report(routed)

    def read(self, target: Target) -> File | Report:
        """The report, if the file cannot be read."""
        settings = target.settings
        data, source = b"", SourceFile(target.path, "")
        try:
            data = _content(target)
            source = decode(target.path, data)
            # Of a notebook, only this part counts.
            check_size(len(source.text), settings.limits)
            environment = self._environments.of(source, settings.target_torch, settings.python)
        except Exception as error:
            failure = reportable([as_diagnostic(error, source)], source, settings)
            return _report(target, data, failure)
        return File(target, data, Job(source, environment, settings.limits, settings.codes))

    def batches(self, files: Iterable[File]) -> list[Batch]:
        found: dict[str, Batch] = {}
        for file in files:
            terms = repr((file.job.environment, file.job.limits))
            found.setdefault(terms, Batch([])).files.append(file)
        for batch in found.values():
            # A rule that one file ignores may find a fault in another.
            codes = frozenset[str]().union(*(file.job.codes for file in batch.files))
            job = replace(batch.files[0].job, codes=codes)
            project = self.analyser.project(job.limits)
            sources = [file.job.source for file in batch.files]
            callers = project.callers(sources)
            sources += filter(None, map(project.read_source, callers.paths))
            batch.jobs = {source.path: replace(job, source=source) for source in sources}
            batch.is_cut_off = bool(callers.left_out)
        return list(found.values())

    def fix(self, routed: Routed) -> Report:
        """The findings that are left after the file's fixes. Any failure discards the fixes."""
        file, settings = routed.file, routed.file.target.settings
        source, select = file.job.source, partial(reportable, settings=settings)

        def find(text: SourceFile) -> list[Diagnostic]:
            with self.analyser.project(file.job.limits).replacing(text), collection_paused():
                own = self.analyser.run(replace(file.job, source=text))
                routes = Routes([own, *map(self.analyser.attempt, routed.callers)], routed.facts)
            return _with_unused_noqa(routes.to(text, settings.codes), text, settings)

        try:
            left, change = on_deep_stack(
                lambda: fix_file(file.data, source, routed.found, settings, find, select)
            )
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            return report(routed, error)
        return _report(file.target, file.data, left, change, routed.consulted)


def route(file: File, batch: Batch, routes: Routes, is_whole: bool = True) -> Routed:
    """`is_whole` is whether every job of the batch has run."""
    source, settings = file.job.source, file.target.settings
    found = routes.to(source, settings.codes, is_whole)
    if batch.is_cut_off and file is batch.files[0]:
        found.append(Diagnostic(CUT_OFF, _LEFT_OUT, source.locate(0, 0)))
    own = routes.analyses.get(source.path)
    return Routed(
        replace(file, job=batch.jobs[source.path]),
        _with_unused_noqa(found, source, settings) if is_whole else found,
        [batch.jobs[path] for path in sorted(routes.origins(source.path) - {source.path})],
        routes.facts_about(source.path),
        frozenset(own.consulted if own else ()),
    )


def report(routed: Routed, failure: BaseException | None = None) -> Report:
    file, source = routed.file, routed.file.job.source
    found = [*routed.found, as_diagnostic(failure, source)] if failure else routed.found
    left = reportable(found, source, file.target.settings)
    return _report(file.target, file.data, left, consulted=routed.consulted)


def reportable(found: list[Diagnostic], source: SourceFile, settings: Settings) -> list[Diagnostic]:
    """The findings that are selected and not silenced, in reading order."""
    selected = [settled(each, settings) for each in found if each.code in settings.codes]
    if CUT_OFF not in settings.codes:
        cut_offs = (diagnostic for diagnostic in found if diagnostic.code == CUT_OFF)
        selected += [HeldBack(d.code, d.message, d.location) for d in cut_offs]
    if selected and not settings.ignore_noqa:
        selected = list(Suppressions(source).apply(selected))
    return sorted((_if_editable(each, source) for each in selected), key=reading_order)


def _report(
    target: Target,
    data: bytes,
    found: list[Diagnostic],
    change: Change | None = None,
    consulted: frozenset[str] = frozenset(),
) -> Report:
    return Report(
        target,
        shown(found),
        change,
        consulted,
        checked=fingerprint(data) if found else b"",
        held_back=tuple((d.code, d.hold) for d in found if type(d) is HeldBack and d.hold),
        cut_offs=sum(diagnostic.code == CUT_OFF for diagnostic in found),
        silenced=sum(type(diagnostic) is SilencedByFile for diagnostic in found),
    )


def _with_unused_noqa(
    found: list[Diagnostic], source: SourceFile, settings: Settings
) -> list[Diagnostic]:
    # What could not be checked may hold what a comment is there for.
    if UNUSED_NOQA not in settings.codes or any(d.code.startswith(UNCHECKED_FILES) for d in found):
        return found
    from torchlint.rules import unused_noqa

    selected = [each for each in found if each.code in settings.codes or each.code == CUT_OFF]
    return [*found, *unused_noqa.find(source, selected, set(defaults()) - settings.codes)]


def _content(target: Target) -> bytes:
    if target.content is None:
        return read_bytes(target.path, target.settings.limits)
    check_size(len(target.content), limits_on_disk(target.path, target.settings.limits))
    return target.content


def _if_editable(diagnostic: Diagnostic, source: SourceFile) -> Diagnostic:
    """A finding without its fix, if that would cross a notebook's cells or rewrite a magic."""
    if diagnostic.fix is None:
        return diagnostic
    edits = source.fitted(diagnostic.fix.edits)
    fix = replace(diagnostic.fix, edits=edits) if all(map(source.can_edit, edits)) else None
    return replace(diagnostic, fix=fix)
