"""A file's findings: from the cache if nothing that they depend on has changed."""

from dataclasses import dataclass, fields, is_dataclass, replace

from torchlint.core import diagnostics
from torchlint.core.diagnostics import Diagnostic
from torchlint.core.environment import Environment
from torchlint.engine.holding import hold_back
from torchlint.engine.serialization import Codec
from torchlint.project.modules import Project
from torchlint.project.store import Store, digest
from torchlint.source.file import SourceFile
from torchlint.source.inert import is_inert


class NotCached(Exception):
    """The findings would have to be worked out, and the caller asked for that not to be done."""


@dataclass(frozen=True, slots=True)
class Cached:
    diagnostics: tuple[Diagnostic, ...]
    # The imports that the analysis followed or tried to, as columns, which load faster than rows.
    importers: tuple[str, ...]
    names: tuple[str, ...]
    levels: tuple[int, ...]
    outcome: str
    # What was asked about the rest of the project, a digest of the answers, and one of its files.
    questions: tuple[str, ...]
    answers: str
    fingerprint: str

    def holds(self, source: SourceFile, project: Project) -> bool:
        lookups = zip(self.importers, self.names, self.levels, strict=False)
        around = project.around(source)
        return project.outcome(lookups) == self.outcome and (
            not self.questions
            or around.fingerprint == self.fingerprint
            or around.outcome(self.questions) == self.answers
        )


CODEC = Codec([Cached, *filter(is_dataclass, vars(diagnostics).values())])  # type: ignore[list-item]


class Findings:
    """What the rules find, before suppression comments are applied."""

    def __init__(self, store: Store | None = None, cached_only: bool = False) -> None:
        self.store = store
        self._cached_only = cached_only

    def of(
        self, source: SourceFile, project: Project, environment: Environment, codes: frozenset[str]
    ) -> list[Diagnostic]:
        if self.store is None:
            return self._find(source, project, environment, codes)
        slot, key = f"findings {source.path} {sorted(codes)}", _key(source, project, environment)
        earlier, around = dict(project.lookups), project.around(source)

        def load(data: bytes) -> Cached | None:
            cached: Cached = CODEC.load(data)
            return cached if cached.holds(source, project) else None

        if cached := self.store.read(slot, key, load):
            if cached.questions and cached.fingerprint != around.fingerprint:
                # So that the next run need not work the answers out again.
                current = replace(cached, fingerprint=around.fingerprint)
                self.store.write(slot, key, lambda: CODEC.dump(current))
            return list(cached.diagnostics)
        project.lookups, around.answers = earlier, {}
        found = self._find(source, project, environment, codes)
        self.store.write(slot, key, lambda: CODEC.dump(_cached(found, source, project)))
        return found

    def _find(
        self, source: SourceFile, project: Project, environment: Environment, codes: frozenset[str]
    ) -> list[Diagnostic]:
        if self._cached_only:
            raise NotCached
        if is_inert(source, project.limits):
            return []
        from torchlint.engine.cells import check_cells
        from torchlint.rules import registry

        found = check_cells(
            source, project, lambda m: registry.check(m, project, environment, codes)
        )
        return hold_back(found, environment.may_be_held_back, project.around(source))


def _key(source: SourceFile, project: Project, environment: Environment) -> str:
    # A notebook's other fields decide where its findings are placed.
    layout = [getattr(source, field.name) for field in fields(source) if field.name != "text"]
    return repr((digest(source.text), layout, project.limits, environment))


def _cached(found: list[Diagnostic], source: SourceFile, project: Project) -> Cached:
    lookups, around = list(project.lookups), project.around(source)
    questions = tuple(around.answers)
    return Cached(
        tuple(found),
        tuple(importer for importer, _, _ in lookups),
        tuple(name for _, name, _ in lookups),
        tuple(level for _, _, level in lookups),
        project.outcome(lookups),
        questions,
        around.outcome(questions),
        around.fingerprint if questions else "",
    )
