"""How gradients get into and out of checkpointed segments.

A reentrant checkpoint sees only its tensor arguments and its flat outputs. History that goes in
or out any other way is walked by a backward of its own, or by none.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.analysis.model.events import Backward, Operation, Segment, Write, node_of
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.reach import Reach
from torchlint.analysis.model.values import Edges, GraphNode, Tensor, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.semantics.widening import MERGED
from torchlint.knowledge import names

_Edge = tuple[GraphNode, GraphNode, Guard]  # a node, one that uses it, and when it does


@dataclass(frozen=True, slots=True)
class HiddenInput:
    """An activation that a reentrant segment uses without getting it as an argument."""

    node: GraphNode
    container: Value | None  # the argument that holds it, if one does
    is_walked_twice: bool  # if not, it gets no gradient
    always_fails: bool  # its graph is walked twice in every run that trains through the segment


@dataclass(frozen=True, slots=True)
class LostOutput:
    """A result that leaves a reentrant segment without its history, and feeds a loss."""

    node: GraphNode
    user: GraphNode | None
    is_returned: bool  # if not, it is left behind in a list or an attribute


class Segments:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.logic = graph, graph.logic
        self.with_grad = [segment for segment in graph.journal.all(Segment) if segment.grad]
        self.reentrant = [segment for segment in self.with_grad if segment.reentrant]
        self._outer_reaches: dict[Backward, Reach] = {}
        self._sorted_edges: dict[Backward, list[_Edge]] = {}

    def of_project(self, *, reentrant: bool = False) -> list[Segment]:
        """The project's checkpoints that run with grad on."""
        found = self.reentrant if reentrant else self.with_grad
        return [segment for segment in found if segment.place.in_project]

    def twins(self, segment: Segment) -> list[Segment]:
        """Every execution of the same call, this one included."""
        return self.graph.journal.by(Segment, node_of)[segment.place.node]

    def is_backpropagated(self, segment: Segment) -> bool:
        return any(self.graph.reaching(segment.output_nodes))

    def harmful_inputs(self, segment: Segment) -> Iterator[HiddenInput]:
        for guard, node in self._hidden_inputs[segment]:
            walks = () if segment.drops_hidden_inputs else self._walked_twice(segment, guard, node)
            cases = ((self.logic.both(segment.guard, b.guard), shared) for b, shared in walks)
            failure = next((case for case in cases if self.logic.can_happen(*case)), None)
            is_cut_off = segment.drops_hidden_inputs or not (
                segment.input_needs_grad or segment.input_is_uncertain
            )
            if failure or (is_cut_off and self.is_backpropagated(segment)):
                always = failure is not None and self.logic.must_happen(*failure)
                yield HiddenInput(node, _container_of(segment, node), bool(failure), always)

    def always_raises(self, segment: Segment) -> bool:
        """Whether the file trains through this call, and each time walks a graph twice.

        No default is taken for granted, and neither is the model of a backward that is only
        assumed: its owner may have frozen a part.
        """
        failures = [list(self._sure_failures(twin)) for twin in self.twins(segment) if twin.grad]
        is_trained = any(backward.kind != "assumed" for found in failures for backward in found)
        return is_trained and all(failures)

    def _sure_failures(self, segment: Segment) -> Iterator[Backward]:
        for guard, node in self._hidden_inputs.get(segment, ()):
            for backward, shared in self._walked_twice(segment, guard, node):
                if self.logic.implies(self.logic.both(segment.guard, backward.guard), shared):
                    yield backward

    def is_starved(self, segment: Segment) -> bool:
        """Whether a segment's parameters are meant to train, and no input requires grad."""
        inputs = [(g, t.history) for g, t in segment.inputs if not self._is_index(t, segment)]
        is_uncertain = any(history.is_uncertain for _, history in inputs)
        if is_uncertain or segment.arguments.unplaced or self._hidden_inputs[segment]:
            return False
        needs_grad = segment.input_needs_grad if inputs else FALSE
        return any(
            self.logic.must_happen(
                self.logic.both(segment.guard, backward.guard),
                self.logic.without(reached, needs_grad),
            )
            for backward, reached in self.graph.reaching(segment.output_nodes)
        )

    def _is_index(self, tensor: Tensor, segment: Segment) -> bool:
        """An embedding takes only integers, which never require grad. They may be moved first."""
        moved = (
            copy
            for move in self.graph.journal.during(Operation, segment.time, segment.end)
            if move.name == "to" and move.place.result
            if any(given.storage is tensor.storage for given in move.operands[:1])
            for copy in queries.tensors(move.place.result)
        )
        return any(
            segment.holds(save.time)
            and save.role == "input"
            and save.node.operation in names.LOOK_UPS
            for each in (tensor, *moved)
            for save in each.storage.saves
        )

    def partial_backwards(self, segment: Segment) -> Iterator[Backward]:
        """The backwards through a segment that ask for chosen gradients."""
        logic = self.logic
        for backward, reached in self.graph.reaching(segment.output_nodes):
            if backward.inputs is not None and logic.can_happen(
                logic.both(segment.place.beside(backward.place).guard, backward.guard),
                logic.both(reached, segment.guard),
            ):
                yield backward

    def writes_to_inputs(self, segment: Segment) -> Iterator[Write]:
        """The function's own writes to its arguments that raise, or differ when repeated."""
        given = [
            tensor for value in segment.arguments.values() for tensor in queries.tensors(value)
        ]
        for tensor in given:
            tracked = segment.input_needs_grad if tensor.history.node else FALSE
            for write in tensor.storage.writes if tensor.storage.time <= segment.time else ():
                harm = TRUE if write.operation in names.ACCUMULATING else tracked
                if (
                    segment.holds(write.time)
                    and self.logic.can_happen(segment.guard, self.logic.both(write.guard, harm))
                    and self.is_backpropagated(segment)
                ):
                    yield write

    def lost_outputs(self, segment: Segment) -> Iterator[LostOutput]:
        result = segment.place.result
        returned = {tensor.history.node for tensor in (queries.tensors(result) if result else ())}
        for node, user, backward, reached in self._reached_past_the_exits(segment):
            # What a forward only passes on may be a cache, unless it returns nothing else.
            is_all_there_is = node in returned and not segment.output_nodes
            if (user or backward.kind != "assumed" or is_all_there_is) and self.logic.can_happen(
                self.logic.both(segment.guard, backward.guard), reached
            ):
                yield LostOutput(node, user, node in returned)

    @cached_property
    def _hidden_inputs(self) -> dict[Segment, Edges]:
        return {segment: self._activations_behind(segment) for segment in self.reentrant}

    def _activations_behind(self, segment: Segment) -> Edges:
        def inside(node: GraphNode) -> Edges:
            return [] if node.time < segment.time or node in segment.input_nodes else node.parents

        reach = self.graph.walk([(TRUE, node) for node in segment.output_nodes], inside)
        return [
            (guard, node)
            for node, guard in reach.items()
            if node.place and node.time < segment.time
        ]

    def _outer_reach(self, backward: Backward) -> Reach:
        """What a backward runs itself, stepping over the reentrant segments."""
        if backward not in self._outer_reaches:
            shortcuts = {
                node: [(TRUE, inlet) for inlet in segment.input_nodes]
                for segment in self.reentrant
                for node in segment.output_nodes
            }
            reach = self.graph.walk(backward.roots, lambda node: shortcuts.get(node, node.parents))
            self._outer_reaches[backward] = reach
        return self._outer_reaches[backward]

    def _walked_twice(
        self, segment: Segment, guard: Guard, hidden: GraphNode
    ) -> Iterator[tuple[Backward, Guard]]:
        """The backwards in which something else also walks a hidden input's graph."""
        logic, own = self.logic, self.graph.walk([(guard, hidden)])
        for backward, reached in self.graph.reaching(segment.output_nodes):
            others = [
                (logic.both(other.guard, edge), node)
                for other, edges in self._hidden_inputs.items()
                if other is not segment
                and any(node in self.graph.reach(backward) for node in other.output_nodes)
                for edge, node in edges
            ]
            walks = [self._outer_reach(backward), self.graph.walk(others)]
            shared = logic.any_of(
                logic.all_of(mine, walk.get(node, FALSE), node.guard)
                for node, mine in own.items()
                if node.single_use
                for walk in walks
            )
            yield backward, logic.both(reached, shared)

    def _reached_past_the_exits(
        self, segment: Segment
    ) -> Iterator[tuple[GraphNode, GraphNode | None, Backward, Guard]]:
        """Each node inside that a backward expects to reach another way, and what uses it."""
        for backward in self.graph.backwards_after(segment.end, segment.guard):
            for guard, node in backward.roots:
                if segment.holds(node.time) and node.place:
                    yield node, None, backward, guard
            reach, edges = self.graph.reach(backward), self._edges(backward)
            first = bisect_left(edges, segment.time, key=_time_of_parent)
            last = bisect_right(edges, segment.end, key=_time_of_parent)
            for node, user, guard in edges[first:last]:
                # A merged value mixes up its parts, so it is no sign that this one is used.
                is_use = user not in segment.output_nodes and user.operation != MERGED
                if user.time > segment.end and is_use:
                    yield node, user, backward, self.logic.both(reach[user], guard)

    def _edges(self, backward: Backward) -> list[_Edge]:
        """The edges that a backward goes along, in the order in which their parents were made."""
        if backward not in self._sorted_edges:
            users = self.graph.reach(backward)
            edges = [(node, user, g) for user in users for g, node in user.parents if node.place]
            self._sorted_edges[backward] = sorted(edges, key=_time_of_parent)
        return self._sorted_edges[backward]


def _time_of_parent(edge: _Edge) -> int:
    return edge[0].time


def _container_of(segment: Segment, node: GraphNode) -> Value | None:
    holding = (
        given
        for given in queries.containers_among(segment.arguments.values())
        if any(tensor.history.node is node for tensor in queries.tensors(given))
    )
    return next(holding, None)
