"""Running the entries of one file, or reading the result from the cache if it still holds."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache, partial

from torchlint.core import diagnostics, reads
from torchlint.core.cancellation import stop_if_cancelled
from torchlint.core.diagnostics import Candidate, Fact
from torchlint.core.environment import Environment
from torchlint.core.limits import Limits
from torchlint.engine.failures import as_diagnostic
from torchlint.engine.reports import Unsaved
from torchlint.engine.serialization import Codec
from torchlint.engine.stack import on_deep_stack
from torchlint.project.imports import Lookup
from torchlint.project.modules import Excerpt, Project
from torchlint.project.store import MemoryStore, Store, digest
from torchlint.source.file import SourceFile
from torchlint.source.garbage import collect_young_objects, collection_paused
from torchlint.source.inert import is_inert


@dataclass(frozen=True, slots=True)
class Job:
    """A file whose entries are to run, with the terms of the files that it may report on."""

    source: SourceFile
    environment: Environment
    limits: Limits
    codes: frozenset[str]
    only: frozenset[str] | None = None  # the classes and functions to run, if not the whole file


@dataclass(frozen=True, slots=True)
class Analysis:
    """What the entries of one file prove, in that file or in any other of the project."""

    path: str
    candidates: tuple[Candidate, ...] = ()
    facts: tuple[Fact, ...] = ()
    # For each candidate, a digest of the text that its offsets are in.
    digests: tuple[str, ...] = ()
    consulted: tuple[str, ...] = ()  # the modules that were imported


@dataclass(frozen=True, slots=True)
class Asked:
    """Questions about the project around a file, a digest of the answers, and one of its files."""

    path: str
    questions: tuple[str, ...]
    answers: str
    fingerprint: str


@dataclass(frozen=True, slots=True)
class Cached:
    analysis: Analysis
    # The imports that the analysis followed or tried to, as columns, which load faster than rows.
    importers: tuple[str, ...]
    names: tuple[str, ...]
    levels: tuple[int, ...]
    outcome: str
    excerpts: tuple[Excerpt, ...]
    asked: tuple[Asked, ...]

    @property
    def lookups(self) -> Iterator[Lookup]:
        return zip(self.importers, self.names, self.levels, strict=False)


CODEC = Codec([Cached, Analysis, Asked, Excerpt, *filter(is_dataclass, vars(diagnostics).values())])  # type: ignore[list-item]


class Analyser:
    """Analyses files one at a time, and keeps the modules that they import for the next."""

    def __init__(self, store: Store | None = None, unsaved: Unsaved | None = None) -> None:
        self.project = cache(partial(Project, store=store, buffers=dict(unsaved or {})))
        self._results = store or MemoryStore()

    def attempt(self, job: Job, keep: bool = True) -> Analysis:
        """Any failure is a TL0xx finding. `keep` is whether a later file may import this one."""
        # The analysis keeps what it makes until its file is done, so collect only between files.
        collect_young_objects()
        try:
            with collection_paused():
                return on_deep_stack(lambda: self.run(job))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in LibCST's parser is not an Exception.
            return failed(job, error)
        finally:
            if not keep:
                self.project(job.limits).release(job.source.path)

    def run(self, job: Job) -> Analysis:
        stop_if_cancelled()
        if analysis := self.cached(job, may_parse=True):
            return analysis
        project = self.project(job.limits)
        project.begin_file()
        with reads.recording() as parts:
            analysis = _analyse(job, project)
        self._results.write(
            *_entry(job, project), lambda: CODEC.dump(_cached(analysis, project, parts))
        )
        return analysis

    def cached(self, job: Job, may_parse: bool = False) -> Analysis | None:
        """With `may_parse`, it outlasts edits to the functions that it never read."""
        project = self.project(job.limits)
        project.begin_file()

        def load(data: bytes) -> Analysis | None:
            stored: Cached = CODEC.load(data)
            is_current = project.outcome(stored.lookups) == stored.outcome
            cached = stored if is_current else may_parse and _after_edits(stored, project)
            if not cached:
                return None
            asked = tuple(filter(None, (_asked_again(old, job, project) for old in cached.asked)))
            if len(asked) < len(cached.asked):
                return None
            if asked != cached.asked or not is_current:
                # So that the next run need not work this out again.
                self._results.write(
                    *_entry(job, project), lambda: CODEC.dump(replace(cached, asked=asked))
                )
            return cached.analysis

        return self._results.read(*_entry(job, project), load)


def failed(job: Job, error: BaseException) -> Analysis:
    failure = Candidate(as_diagnostic(error, job.source))
    return Analysis(job.source.path, (failure,), digests=(digest(job.source.text),))


def _analyse(job: Job, project: Project) -> Analysis:
    source = job.source
    if is_inert(source, project.limits):
        return Analysis(source.path)
    from torchlint.engine.cells import check_cells
    from torchlint.rules import registry

    found, facts = check_cells(
        source, project, lambda m: registry.check(m, project, job.environment, job.codes, job.only)
    )
    paths = [candidate.diagnostic.location.path for candidate in found]
    own = digest(source.text)
    digests = tuple(own if path == source.path else project.digest_of(path) for path in paths)
    return Analysis(source.path, tuple(found), facts, digests, tuple(sorted(project.consulted)))


def _entry(job: Job, project: Project) -> tuple[str, str]:
    """The slot in the store, and the key. A file may be analysed for several environments."""
    source = job.source
    # A notebook's other fields decide where its findings are placed.
    layout = [getattr(source, field.name) for field in fields(source) if field.name != "text"]
    root = project.root_of(source.path)
    slot = f"analysis {source.path} {sorted(job.codes)} {job.environment}"
    return slot, repr(
        (digest(source.text), layout, root, job.limits, job.only and sorted(job.only))
    )


def _after_edits(cached: Cached, project: Project) -> Cached | None:
    """The entry for today's texts, if they differ only where the analysis did not read."""
    edited = [each for each in cached.excerpts if project.digest_of(each.path) != each.version]
    versions = {each.path: each.version for each in edited}
    if project.outcome(cached.lookups, versions) != cached.outcome:
        return None
    if not all(map(project.still_has, edited)):
        return None
    excerpts = (replace(each, version=project.digest_of(each.path)) for each in cached.excerpts)
    return replace(cached, outcome=project.outcome(cached.lookups), excerpts=tuple(excerpts))


def _asked_again(old: Asked, job: Job, project: Project) -> Asked | None:
    """The recorded questions, brought up to date. None if an answer has changed."""
    source = job.source if old.path == job.source.path else project.read_source(old.path)
    if source is None:
        return None
    around = project.around(source)
    if around.fingerprint == old.fingerprint or around.outcome(old.questions) == old.answers:
        return replace(old, fingerprint=around.fingerprint)
    return None


def _cached(analysis: Analysis, project: Project, parts: reads.Reads) -> Cached:
    lookups = list(project.lookups)
    return Cached(
        analysis,
        tuple(importer for importer, _, _ in lookups),
        tuple(name for _, name, _ in lookups),
        tuple(level for _, _, level in lookups),
        project.outcome(lookups),
        tuple(project.excerpts(parts)),
        tuple(
            Asked(each.path, tuple(each.answers), each.outcome(each.answers), each.fingerprint)
            for each in project.asked
        ),
    )
