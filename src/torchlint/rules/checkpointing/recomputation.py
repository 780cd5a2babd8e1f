"""What a checkpointed function finds changed, or changes again, when backward reruns it."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Capture, Effect, Event, Invocation, Load, Segment, Store
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.values import (
    Bound,
    Const,
    Function,
    Mapping,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.query.queries import known_tensor
from torchlint.analysis.query.statements import ancestors
from torchlint.ir import nodes
from torchlint.knowledge import names


class Recomputation:
    def __init__(self, graph: Graph, segment: Segment) -> None:
        self._graph, self._logic, self._segment = graph, graph.logic, segment

    def effects(self, kind: str) -> list[Effect]:
        return [
            effect
            for effect in self._segment.effects
            if effect.kind == kind and self._logic.can_happen(self._segment.guard, effect.guard)
        ]

    def takings(self) -> list[Effect]:
        """Items taken from an older container, unless it is a stack that is left as it was."""
        return [effect for effect in self.effects("take") if "add" not in self._done_to(effect)]

    def growths(self) -> list[Effect]:
        """Additions to an older list that the function also computes from."""
        return [
            effect
            for effect in self.effects("add")
            if self._done_to(effect) & {"read", "take"} == {"read"}
        ]

    def tallies(self) -> list[Effect]:
        """Entries of an older dict to which the function adds a tensor's value, as meters do."""
        return [
            read
            for read in self.effects("read")
            if type(read.target) is Mapping and _is_tallied(read)
            if not self._tells_the_runs_apart()
        ]

    def _tells_the_runs_apart(self) -> bool:
        """Whether the function asks if grad is on, as it is only in a reentrant second run."""
        segment = self._segment
        inside = self._graph.journal.during(Invocation, segment.time, segment.end)
        return segment.reentrant is not False and any(
            callees.library_name(call) == "torch.is_grad_enabled" for call in inside
        )

    def _done_to(self, effect: Effect) -> set[str]:
        return {other.kind for other in self._segment.effects if other.target is effect.target}

    def foreign_draws(self) -> list[Effect]:
        """Numbers drawn from Python's or NumPy's generator, which a checkpoint does not rewind."""
        return [draw for draw in self.effects("random") if not self._is_seeded(draw)]

    def own_draws(self) -> list[Effect]:
        """Numbers drawn from a `torch.Generator` that outlives the call."""
        return [
            draw
            for draw in self.effects("generator")
            if self._is_lasting_generator(draw.target) and not self._is_seeded(draw)
        ]

    def _is_lasting_generator(self, value: Value | None) -> bool:
        if type(value) is not Unknown or not value.origin.startswith("torch.Generator"):
            return False
        made = value.call and value.call.place
        return bool(made and (made.time < self._segment.time or made.in_constructor))

    def _is_seeded(self, draw: Effect) -> bool:
        return any(
            seed.kind == "seed" and seed.target is draw.target and seed.time < draw.time
            for seed in self._segment.effects
        )

    def counters(self) -> Iterator[Store]:
        """Numbers on an object that the function advances, and also reads for something else."""
        segment, journal = self._segment, self._graph.journal
        for store in journal.during(Store, segment.time, segment.end):
            statement = store.place.node
            if (
                store.place.in_constructor
                or queries.kind_of(store.value) != "number"
                or not isinstance(statement, nodes.Assign | nodes.AugAssign)
            ):
                continue
            is_in_statement = {
                load.place.module is store.place.module and statement.holds(load.place.node)
                for load in journal.during(Load, segment.time, segment.end)
                if (load.owner, load.name) == (store.owner, store.name)
            }
            if len(is_in_statement) == 2 and self._logic.can_happen(segment.guard, store.guard):
                yield store

    def rebound_variables(self) -> dict[Capture, Event]:
        """The project's captured variables that differ in backward, and what changed each."""
        return {
            capture: rebinding
            for capture in self._segment.captures
            if capture.place.in_project and (rebinding := self._rebinding(capture))
        }

    def always_reads(self, name: str) -> bool:
        """Whether each run of the function reads a captured variable, which is then bound."""
        reads = (read.guard for read in self._segment.captures if read.name == name)
        return self._logic.implies(self._segment.guard, self._logic.any_of(reads))

    def _rebinding(self, capture: Capture) -> Event | None:
        logic, segment = self._logic, self._segment
        backwards = self._graph.reaching(segment.output_nodes) if capture.rebindings else ()
        for backward, reached in backwards:
            # What counts is the last value before the backward.
            earlier = [
                (event, value)
                for event, value in capture.rebindings
                if segment.end < event.time < backward.time
                and logic.both(event.guard, capture.guard)
            ]
            if earlier:
                event, value = earlier[-1]
                where = logic.all_of(capture.guard, event.guard, backward.guard, reached)
                if logic.must_happen(where, self._differs(capture.value, value)):
                    return event
        return None

    def rebound_attributes(self) -> Iterator[tuple[Load, Store]]:
        """The tensors that the function reads from a module, and that are replaced by backward."""
        logic, segment = self._logic, self._segment
        for load in self._graph.journal.during(Load, segment.time, segment.end):
            is_older = load.store and load.store.time <= segment.time
            is_replaced = load.owner.stores.get(load.name) is not load.store
            if not (is_older and is_replaced and known_tensor(load.value)):
                continue
            for backward, reached in self._graph.reaching(segment.output_nodes):
                store = load.owner.stores.get(load.name)
                while store and not (
                    store.time < backward.time and logic.both(store.guard, load.guard)
                ):
                    store = store.earlier
                if store and store.time > segment.end and _is_another_tensor(store):
                    where = logic.all_of(load.guard, store.guard, backward.guard, reached)
                    if logic.must_happen(where, self._differs(load.value, store.value)):
                        yield load, store

    def _differs(self, old: Value, new: Value) -> Guard:
        return self._logic.any_of(
            self._logic.both(old_guard, new_guard)
            for old_guard, before in options_of(old)
            for new_guard, after in options_of(new)
            if before is not after and _matters(before) and not _are_equal(before, after)
        )


def _is_tallied(read: Effect) -> bool:
    """Whether what is read gets a value added to it that has left the graph."""
    return any(
        node.operator == "add"
        and node.target.holds(read.place.node)
        and not nodes.attributes_in(node.value).isdisjoint(("item", "detach"))
        for node in ancestors(read.place)
        if type(node) is nodes.AugAssign
    )


def _is_another_tensor(store: Store) -> bool:
    """Whether a stored tensor is new: not the old one moved, nor a cache that is rebuilt."""
    tensor = known_tensor(store.value)
    is_conditional = store.guard != store.place.frame.guard
    return tensor is not None and tensor.storage.made_by not in names.MOVES and not is_conditional


def _matters(value: Value) -> bool:
    if type(value) is Unknown:
        is_layer = value.network is not None and value.network.is_called
        return (
            is_layer
            or value.is_index
            or (known_tensor(value) is not None and not value.default and not value.parent)
        )
    if type(value) is Const:
        return value.value is not None
    return (
        known_tensor(value) is not None
        or queries.is_module(value)
        or isinstance(value, Bound | Function)
    )


def _are_equal(a: Value, b: Value) -> bool:
    if type(a) is Function and type(b) is Function:
        return a.node is b.node and a.scope is b.scope and not a.defaults
    if type(a) is Bound and type(b) is Bound:
        return a.function is b.function and a.receiver is b.receiver
    return type(a) is Const and type(b) is Const and a.value == b.value
