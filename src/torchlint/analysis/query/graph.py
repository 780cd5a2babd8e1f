"""What each backward pass runs into, worked out from the journal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from torchlint.analysis.model.events import Backward, Journal, Segment, Store, Write, grouped
from torchlint.analysis.model.logic import FALSE, TRUE, Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import (
    Reach,
    all_parents,
    behind,
    leading_to,
    runs_reaching,
    walk,
)
from torchlint.analysis.model.values import Edges, GraphNode, Optimizer, Save
from torchlint.analysis.query import queries
from torchlint.analysis.query.evidence import certain_parents, is_freed, needs_grad
from torchlint.ir import nodes

_CHEAP_WALK = 1000  # conjunctions, and two more for each node


@dataclass(frozen=True, slots=True)
class Overwrite:
    """A backward needs a saved tensor that has changed."""

    write: Write
    save: Save
    saver: Place
    backward: Backward
    condition: Guard  # given that the write and the backward happen


@dataclass(frozen=True, slots=True)
class Reuse:
    """A backward reaches nodes that an earlier one has freed."""

    first: Backward
    second: Backward
    node: GraphNode  # the newest of them


def failing_runs(logic: Logic, overwrites: list[Overwrite]) -> Guard:
    return logic.any_of(logic.both(found.write.guard, found.condition) for found in overwrites)


def _code_of(write: Write) -> tuple[nodes.Node, nodes.Node | None]:
    """A write and the call that led to it, since a helper or a layer writes for its caller."""
    caller = write.place.frame.called_at
    return write.place.node, caller.node if caller else None


def _was_put_off(write: Write, save: Save) -> bool:
    """Whether a write belongs before a save, being in a constructor that the analysis ran late."""
    if not write.place.in_constructor or save.node.place is None:
        return False
    around = save.node.place.stack()
    calls = (at.frame.called_at for at in write.place.stack() if at.frame.constructor is at.frame)
    return any(call and call.time < save.time and call not in around for call in calls)


class Graph:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.logic = journal, journal.logic
        self._reaches: dict[tuple[Backward, bool], Reach] = {}
        self._places: dict[Backward, set[Place | None]] = {}
        self._behind: dict[Backward, set[GraphNode]] = {}
        self._cheap_reaches: dict[Backward, Reach | None] = {}
        self._searched: dict[tuple[Backward, tuple[GraphNode, ...]], Guard] = {}

    def walk(self, roots: Edges, parents_of: Callable[[GraphNode], Edges] = all_parents) -> Reach:
        return walk(self.logic, roots, parents_of)

    def reach(self, backward: Backward, trust_guesses: bool = True) -> Reach:
        """The nodes that a backward runs."""
        key = (backward, trust_guesses)
        if key not in self._reaches:
            reach = self.walk(backward.roots, all_parents if trust_guesses else certain_parents)
            self._reaches[key] = leading_to(reach, backward.inputs)
        return self._reaches[key]

    def places_reached(self, backward: Backward) -> set[Place | None]:
        """Where the nodes were made that a backward may run."""
        if backward not in self._places:
            self._places[backward] = {node.place for node in self._nodes_behind(backward)}
        return self._places[backward]

    def _runs(self, backward: Backward, *nodes: GraphNode) -> Guard:
        """The runs in which a backward runs one of these nodes."""
        if self._nodes_behind(backward).isdisjoint(nodes):
            return FALSE
        reach = self._cheap_reach(backward) if backward.inputs is None else self.reach(backward)
        if reach is not None:
            return self.logic.any_of(reach.get(node, FALSE) for node in nodes)
        if (backward, nodes) not in self._searched:
            self._searched[backward, nodes] = runs_reaching(self.logic, backward.roots, *nodes)
        return self._searched[backward, nodes]

    def _cheap_reach(self, backward: Backward) -> Reach | None:
        """One walk answers for all nodes, but its guards can grow with each layer of a model."""
        if backward not in self._cheap_reaches:
            logic = self.logic
            most = logic.work + _CHEAP_WALK + 2 * len(self._nodes_behind(backward))
            reach = self.walk(backward.roots, lambda n: n.parents if logic.work <= most else [])
            self._cheap_reaches[backward] = reach if logic.work <= most else None
        return self._cheap_reaches[backward]

    def _nodes_behind(self, backward: Backward) -> set[GraphNode]:
        if backward not in self._behind:
            self._behind[backward] = behind(backward.roots)
            self.logic.spend(len(self._behind[backward]))
        return self._behind[backward]

    def backwards_after(self, time: int, guard: Guard) -> Iterator[Backward]:
        backwards = self.journal.around(Backward, time)
        return (b for b in backwards if b.time > time and self.logic.overlap(b.guard, guard))

    def segment_at(self, time: int) -> Segment | None:
        """The outermost checkpoint that was running."""
        return next((s for s in self.journal.around(Segment, time) if s.holds(time)), None)

    def overwrites(self, concerns: Callable[[Write, Save], bool]) -> Iterator[Overwrite]:
        """The overwrites of these saves, in an order that makes the most of a budget.

        In a large model each takes a search from the backward to the save. So every piece of code
        has its turn before any has a second, and the latest executions, which cost least, go first.
        """
        by_code = grouped(reversed(self.journal.all(Write)), _code_of)
        for write in filter(None, chain(*zip_longest(*by_code.values()))):
            saves = write.tensor.storage.saves
            saves = [save for save in saves if save.time < write.time and concerns(write, save)]
            backwards = list(self.backwards_after(write.time, write.guard)) if saves else []
            for save in saves if backwards else ():
                if self.logic.overlap(save.guard, write.guard):
                    yield from self._overwrites(write, save, backwards)

    def _overwrites(
        self, write: Write, save: Save, backwards: list[Backward]
    ) -> Iterator[Overwrite]:
        segment = self.segment_at(save.time)
        if segment and not segment.holds(write.time):
            return  # it is saved again in backward
        if _was_put_off(write, save):
            return
        custom = write.in_backward_of
        if custom and (custom.node is None or save.node.time >= custom.node.time):
            return  # that node runs before the write, or is the writer
        self.logic.spend(len(backwards))
        for backward in backwards:
            condition = self.logic.both(self._runs(backward, save.node), save.guard)
            if custom and custom.node:
                condition = self.logic.both(condition, self._runs(backward, custom.node))
            if condition and type(write.by) is Optimizer:
                condition = self.logic.both(condition, self._has_gradient(write))
            if condition and save.node.place:
                yield Overwrite(write, save, save.node.place, backward, condition)

    def _has_gradient(self, step: Write) -> Guard:
        """An optimizer skips the parameters that no backward has reached."""
        leaf = step.tensor.history.node
        return self.logic.any_of(
            self.logic.both(backward.guard, self._gives_gradient(backward, leaf))
            for backward in self.journal.around(Backward, step.time)
            if leaf and backward.time < step.time and backward.kind == "backward"
        )

    def _gives_gradient(self, backward: Backward, leaf: GraphNode) -> Guard:
        return TRUE if leaf in (backward.inputs or ()) else self._runs(backward, leaf)

    @cached_property
    def reuses(self) -> list[Reuse]:
        found = []
        for second in self.journal.all(Backward):
            around = self.journal.around(Backward, second.time) if second.kind != "assumed" else []
            for first in reversed(around):
                is_earlier = first.time < second.time and first.kind != "assumed"
                if is_earlier and first.frees and (reuse := self._reuse(first, second)):
                    found.append(reuse)
                    break
        return found

    def _reuse(self, first: Backward, second: Backward) -> Reuse | None:
        logic = self.logic
        if not logic.overlap(first.guard, second.guard):
            return None
        # Most pairs share only leaves, which shows without the cost of guards.
        if not any(map(is_freed, self._nodes_behind(first) & self._nodes_behind(second))):
            return None
        context = logic.both(first.guard, second.guard)
        freed, needed = (self.reach(each, trust_guesses=False) for each in (first, second))
        shared = [
            (node, logic.all_of(guard, freed[node], node.guard))
            for node, guard in needed.items()
            if node in freed and is_freed(node)
        ]
        condition = logic.both(first.frees, logic.any_of(guard for _, guard in shared))
        # A branch that takes up the old graph fails whenever it runs, if the first backward has.
        branches = dict.fromkeys(
            node.guard
            for node in (needed if logic.implies(second.place.guard, first.place.guard) else ())
            if node not in freed and any(p.place and p in freed for _, p in node.parents)
        )
        for branch in (TRUE, *branches) if condition else ():
            if logic.must_happen(runs := logic.both(context, branch), condition):
                node = next(n for n, at in shared if logic.both(at, runs))
                return Reuse(first, second, node) if needs_grad(logic, node) else None
        return None

    def reaching(self, nodes: list[GraphNode]) -> Iterator[tuple[Backward, Guard]]:
        """Each backward that runs one of these nodes, with the runs in which it does."""
        context = self.logic.any_of(node.guard for node in nodes)
        newest = max((node.time for node in nodes), default=0)
        for backward in self.backwards_after(newest, context):
            if guard := self._runs(backward, *nodes):
                yield backward, guard


def results_in(store: Store) -> list[GraphNode]:
    """The graphs that an attribute keeps."""
    found = [tensor.history.node for tensor in queries.tensors(store.value)]
    return [node for node in found if node and node.place and node.time < store.time]
