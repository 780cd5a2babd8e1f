"""Keeping entries apart.

Each has a machine and a budget of its own, and runs under a guard that excludes all the others.
They share only the journal.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from torchlint.analysis.interpret import scopes
from torchlint.analysis.interpret.interpreter import Interpreter
from torchlint.analysis.model.budget import STEPS, Budget, FileBudget
from torchlint.analysis.model.events import Journal, Write
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Const, Instance
from torchlint.analysis.plan.layer_summaries import LayerSummaries
from torchlint.analysis.plan.screening import Screen
from torchlint.core.cancellation import stop_if_cancelled
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule, Project


class Entries:
    def __init__(self, module: LoadedModule, project: Project) -> None:
        self.module, self.project, self.journal = module, project, Journal()
        self.visited: set[nodes.Function] = set()  # the functions that some entry has run
        self.open_to_builders: set[nodes.Node] = set()
        self.layer_summaries = LayerSummaries(project)
        self._budget = FileBudget()
        self._count = self._clock = 0

    def renew_budget(self) -> None:
        self._budget = FileBudget()

    def fresh(self, node: nodes.Node) -> AbstractContextManager[Machine]:
        self._count += 1
        m = Interpreter(self.module, self.project, self.journal, started=self._clock)
        scope = scopes.module_scope(m, self.module)
        scope.variables["__name__"] = Const("__main__")
        m.frame = Frame(scope, in_project=True)
        return self.resume(m, node, m.logic.selector(0, self._count))

    @contextmanager
    def resume(self, m: Machine, node: nodes.Node, path: Guard) -> Iterator[Machine]:
        stop_if_cancelled()
        is_script = node is self.module.ir and not self.journal.entry_times
        m.budget = Budget(m.logic, STEPS) if is_script else self._budget.grant(m.logic)
        m.clock, m.file_budget = self._clock, self._budget
        m.is_speculative, start = False, self._clock
        self.journal.entry_times.append((m.clock, m.started))
        with scopes.in_frame(m, Frame(m.frame.scope, in_project=True), path):
            yield m
        if not is_script:
            self._budget.charge(m.budget)
        if reason := m.budget.close():
            self.journal.cut_offs[node] = reason
        if node is not self.module.ir and _depends_on_layers(m, start):
            self.open_to_builders.add(node)
        m.logic.forget_workings()  # they are most of the memory, and the next entry has other atoms
        self.visited |= m.visited
        self._clock = m.tick()


def _depends_on_layers(m: Machine, start: int) -> bool:
    """Whether an entry wrote to what a layer gave or took, which another layer might have saved."""
    for write in m.journal.since(start, Write):
        storage, place = write.tensor.storage, write.place
        # A plain helper in another file writes on its caller's behalf.
        writer = place.frame.called_at if place.in_project and not place.receiver else None
        is_own = place.frame.is_own or (writer and writer.frame.is_own)
        if write.grad and is_own and not place.in_constructor:
            is_from_layer = type(write.by) is not Instance and storage.made_by[:1].isupper()
            if is_from_layer or (storage.is_exposed and write.is_tracked):
                return True
    return False


@dataclass(eq=False)
class Harness:
    """A new instance. Each of its methods is entered as if no other had run."""

    entries: Entries
    m: Machine
    instance: Instance
    _count: int = 0

    def enter(
        self, node: nodes.Node, work: Callable[[Machine], None], is_forward: bool = False
    ) -> None:
        with self.entries.resume(self.m, node, self._next_path()) as m:
            if self.instance.network:
                screen = Screen(m, self.entries.layer_summaries)
                screen.run(lambda: work(m), self._start_again, is_forward)
            else:
                work(m)

    def _start_again(self) -> None:
        self.m.path, self.m.grad = self._next_path(), TRUE

    def _next_path(self) -> Guard:
        self._count += 1
        logic = self.m.logic
        return logic.both(self.instance.born, logic.selector(1, self._count))
