"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from torchlint.analysis.model.events import E, Journal, Write
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Save
from torchlint.analysis.plan.entries import analyse
from torchlint.analysis.query.graph import Graph, Overwrite
from torchlint.analysis.query.references import References, meaning
from torchlint.analysis.query.runs import Happening, Runs
from torchlint.analysis.query.segments import Segments
from torchlint.analysis.query.timeline import Timeline
from torchlint.core import reads
from torchlint.core.cancellation import stop_if_cancelled
from torchlint.core.diagnostics import Fact, Hold, Location, shortened
from torchlint.core.environment import Environment
from torchlint.fixes.editor import Editor, Offer
from torchlint.ir import nodes
from torchlint.project.index.surroundings import Surroundings
from torchlint.project.modules import LoadedModule, Project
from torchlint.rules.quotes import quoted

# What one rule may do with one journal. A step is about what it costs to look at an event.
QUERY_STEPS, QUERY_STEPS_PER_EVENT = 3_000_000, 50
T = TypeVar("T")
Subject = Place | nodes.Node


@dataclass(frozen=True, slots=True)
class Finding:
    node: nodes.Node  # in any file of the project
    message: str
    related: Sequence[tuple[Subject | None, str]] = ()
    fix: Offer = None
    hold: Hold | None = None
    # It is reported only if the project's entries record one of these facts, and none of those.
    needs: Sequence[Fact] = ()
    unless: Sequence[Fact] = ()
    runs: Guard = TRUE  # those that have the fault, where its places alone do not tell


class File:
    """One file of the project: what its names mean, and what the others do with it."""

    def __init__(self, module: LoadedModule, project: Project) -> None:
        self.module, self.project = module, project

    @property
    def surroundings(self) -> Surroundings:
        return self.project.around(self.module.source)

    @cached_property
    def references(self) -> References:
        return References(self.module, self.project)

    def spelling(self, name: str) -> str | None:
        """How the file can refer to a dotted name with the imports that it always runs."""
        found = []
        for node in self.module.ir.body:
            if type(node) is nodes.Import and not node.level:
                if f"{name}.".startswith(f"{meaning(node)}."):
                    found.append(node.name + name[len(meaning(node)) :])
        return min(found, key=len, default=None)


class Context(File):
    """The file whose entries have run. Their events, and so the findings, may be in any file."""

    def __init__(
        self,
        module: LoadedModule,
        project: Project,
        environment: Environment,
        only: frozenset[str] | None = None,
    ) -> None:
        super().__init__(module, project)
        self.environment, self.only = environment, only
        self.edit = Editor(lambda node: self.at(node).module.source)
        self.analysis_failed = False
        self._running_rule: ExitStack | None = None
        self._files: dict[LoadedModule, File] = {module: self}

    def at(self, subject: Subject) -> File:
        """The file that a place or a node is in. The result now depends on all of its text."""
        if not isinstance(subject, nodes.Node):
            module = subject.module
        else:
            others = self.journal.modules if self.has_journal else ()
            holders = (each for each in (self.module, *others) if others and each.holds(subject))
            module = next(holders, self.module)
        reads.note([module.source.path])
        if module not in self._files:
            self._files[module] = File(module, self.project)
        return self._files[module]

    @property
    def has_journal(self) -> bool:
        """Whether some rule has needed the entries to run."""
        return "journal" in vars(self)

    @cached_property
    def journal(self) -> Journal:
        return self.analyse()

    def analyse(self) -> Journal:
        self.analysis_failed = True
        self.journal = analyse(self.module, self.project, self.only)
        self.analysis_failed = False
        self._start_budget()
        return self.journal

    def within_budget(self, query: "Callable[[Context], Iterable[T]]") -> list[T]:
        """What a query gives before its budget is spent, which counts as a cut-off.

        A rule that asks this of a part of its work gets a new budget for the rest.
        """
        stop_if_cancelled()
        found: list[T] = []
        outer = self._running_rule
        try:
            with ExitStack() as self._running_rule:
                self._start_budget()
                for each in query(self):
                    found.append(each)
        finally:
            self._running_rule = outer
        self._start_budget()
        return found

    def overwrites(self, concerns: Callable[[Write, Save], bool]) -> list[Overwrite]:
        """The overwrites of these saves that one budget finds, in order of time."""
        found = self.within_budget(lambda _: self.graph.overwrites(concerns))
        return sorted(found, key=lambda each: each.write.time)

    def _start_budget(self) -> None:
        """The entries run when a rule first needs them, and have budgets of their own."""
        if self._running_rule and self.has_journal:
            steps = QUERY_STEPS + QUERY_STEPS_PER_EVENT * self.journal.size
            self._running_rule.enter_context(self.journal.logic.query(steps))

    @property
    def cut_offs(self) -> dict[nodes.Node, str]:
        """The entries that lost precision, and why. None has if no rule needed the analysis."""
        if not self.has_journal:
            return {}
        found = self.journal.cut_offs
        if self.journal.logic.losses > self.journal.losses_in_entries:
            return {self.module.ir: "a rule ran out of its budget", **found}
        return found

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.journal)

    @cached_property
    def segments(self) -> Segments:
        return Segments(self.graph)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.journal, self.project)

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.journal.logic)

    def without_targets(self, *packages: str) -> "Context":
        """The same file and what is known of it, in a project that names no version of these."""
        other, declared = copy(self), self.environment.declared
        left = {name: releases for name, releases in declared.items() if name not in packages}
        other.environment = replace(self.environment, declared=left)
        return other

    def events(self, kind: type[E]) -> list[E]:
        """The events of one kind, in whichever file they happened."""
        return self.journal.all(kind)

    def own_events(self, kind: type[E]) -> list[E]:
        """The events of one kind that happened in the project, and not in a library."""
        return [event for event in self.journal.all(kind) if event.place.in_project]

    def text(self, subject: Subject) -> str:
        node = subject if isinstance(subject, nodes.Node) else subject.node
        return self.at(subject).module.source.text[node.start : node.end]

    def quote(self, subject: Subject, keep: nodes.Node | None = None) -> str:
        """`keep` is an operand that must be shown, however long the rest is."""
        return quoted(self.text(subject), self.text(keep) if keep else "")

    def raises(self, failure: Happening, *given: Happening) -> str:
        """How a message says that a failure comes, once the places that it names have run."""
        is_certain = self.runs.must_happen(failure, given=given)
        return "will raise" if is_certain else "raises on some paths"

    def locate(self, subject: Subject) -> Location:
        node = subject if isinstance(subject, nodes.Node) else subject.node
        return self.at(subject).module.source.locate(node.start, node.end)

    def line(self, subject: Subject) -> str:
        """A line for a message, which `shortened` turns into "line 12" or "layers.py, line 12"."""
        source = self.at(subject).module.source
        node = subject if isinstance(subject, nodes.Node) else subject.node
        return f"{source.path}, {source.describe_line(node.start)}"

    def shortened(self, message: str, home: LoadedModule) -> str:
        return shortened(message, (module.source.path for module in self._files), home.source.path)
