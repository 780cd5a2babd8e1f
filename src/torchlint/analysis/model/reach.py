"""Walking the autograd graph from its roots."""

import heapq
from collections.abc import Callable

from torchlint.analysis.model.logic import FALSE, TRUE, Guard, Logic
from torchlint.analysis.model.values import Edges, GraphNode

Reach = dict[GraphNode, Guard]
_STEPS_PER_NODE = 4  # of a query's budget


def all_parents(node: GraphNode) -> Edges:
    return node.parents


def walk(
    logic: Logic, roots: Edges, parents_of: Callable[[GraphNode], Edges] = all_parents
) -> Reach:
    """The nodes behind the roots, newest first, each with the runs in which it is reached."""
    both, either = logic.both, logic.either
    reach: Reach = {}
    pending: Reach = {}
    queue: list[tuple[int, int, GraphNode]] = []
    edges, context = roots, TRUE
    while True:
        for guard, parent in edges:
            if reached := both(context, guard):
                if parent not in pending:
                    heapq.heappush(queue, (-parent.time, -len(pending), parent))
                pending[parent] = either(pending.get(parent, FALSE), reached)
        if not queue:
            logic.spend(_STEPS_PER_NODE * len(reach))
            return reach
        node = heapq.heappop(queue)[2]
        reach[node] = context = pending[node]
        edges = parents_of(node)


def behind(roots: Edges, may_hold: Callable[[Guard], bool] | None = None) -> set[GraphNode]:
    """The nodes that some run may reach, by edges whose guards each may hold."""
    found: set[GraphNode] = set()
    pending = [roots]
    for edges in pending:
        for guard, node in edges:
            if node not in found and (may_hold is None or may_hold(guard)):
                found.add(node)
                pending.append(node.parents)
    return found


def runs_reaching(logic: Logic, roots: Edges, *targets: GraphNode) -> Guard:
    """The runs in which one of these nodes is reached.

    Going from old to new puts each atom on top of a guard, where `walk` has to rebuild it.
    """
    known, oldest = dict.fromkeys(targets, TRUE), min(target.time for target in targets)

    def through(edges: Edges) -> Guard:
        for _, node in edges:
            if node not in known:
                known[node] = FALSE if node.time < oldest else through(node.parents)
        return logic.any_of(logic.both(guard, known[node]) for guard, node in edges)

    found = through(roots)
    logic.spend(_STEPS_PER_NODE * len(known))
    return found


def leading_to(reach: Reach, targets: list[GraphNode] | None) -> Reach:
    """The part that a backward runs if it wants only the gradients of `targets`."""
    if targets is None:
        return reach
    wanted, needed = set(targets), set()
    for node in reversed(reach):
        if any(parent in wanted or parent in needed for _, parent in node.parents):
            needed.add(node)
    return {node: guard for node, guard in reach.items() if node in needed}
