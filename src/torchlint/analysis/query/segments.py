"""How gradients get into and out of checkpointed segments.

A reentrant checkpoint sees only its tensor arguments and its flat outputs. History that goes in
or out any other way is walked by a backward of its own, or by none.
"""

from collections.abc import Iterator
from functools import cached_property

from torchlint.analysis.model.events import Backward, Segment
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.reach import Reach
from torchlint.analysis.model.values import Edges, GraphNode
from torchlint.analysis.query.graph import Graph


class Segments:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.logic = graph, graph.logic
        self.reentrant = [segment for segment in graph.journal.all(Segment) if segment.reentrant]
        self._outer_reaches: dict[Backward, Reach] = {}

    @cached_property
    def hidden_inputs(self) -> dict[Segment, Edges]:
        """The activations that each reentrant segment uses without getting them as arguments."""
        return {segment: self._hidden_inputs(segment) for segment in self.reentrant}

    def _hidden_inputs(self, segment: Segment) -> Edges:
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

    def walked_twice(
        self, segment: Segment, guard: Guard, hidden: GraphNode
    ) -> Iterator[tuple[Backward, Guard]]:
        """The backwards in which something else also walks a hidden input's graph."""
        logic, own = self.logic, self.graph.walk([(guard, hidden)])
        for backward, reached in self.graph.reaching(segment.output_nodes):
            others = [
                (logic.both(other.guard, edge), node)
                for other, edges in self.hidden_inputs.items()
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

    def lost_outputs(
        self, segment: Segment
    ) -> Iterator[tuple[GraphNode, GraphNode | None, Backward, Guard]]:
        """Each node inside that a backward expects to reach past the exits, and what uses it."""
        for backward in self.graph.backwards_after(segment.end, segment.guard):
            for guard, node in backward.roots:
                if segment.holds(node.time) and node.place:
                    yield node, None, backward, guard
            for user, reached in self.graph.reach(backward).items():
                if user.time > segment.end and user not in segment.output_nodes:
                    for guard, node in user.parents:
                        if segment.holds(node.time) and node.place:
                            yield node, user, backward, self.logic.both(reached, guard)
