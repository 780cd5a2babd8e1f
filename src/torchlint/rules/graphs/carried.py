"""Attributes that carry a graph from one step of training into the next."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Store
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import GraphNode, Instance, Unknown
from torchlint.analysis.query import callees, evidence, queries
from torchlint.analysis.query.graph import Graph, Reuse
from torchlint.ir import nodes


def kept_from_constructor(graph: Graph) -> Iterator[tuple[Store, Place | None]]:
    """What a module computes from parameters once and trains through, with a use in forward."""
    logic, journal = graph.logic, graph.journal
    for store in journal.all(Store):
        place = store.place
        if not (place.in_project and place.in_constructor) or place.in_forward:
            continue
        if not queries.is_module(store.owner) or type(store.value) is Instance:
            continue
        kept = [node for node in _results(store) if _is_used_up(graph, node)]
        if kept and any(
            logic.can_happen(logic.both(store.guard, backward.guard), reached)
            for backward, reached in graph.reaching(kept)
        ):
            uses = (load.place for load in journal.all(Load) if load.store is store)
            yield store, next((use for use in uses if use.in_forward), None)


def _results(store: Store) -> list[GraphNode]:
    found = [tensor.history.node for tensor in queries.tensors(store.value)]
    return [node for node in found if node and node.place and node.time < store.time]


def _is_used_up(graph: Graph, result: GraphNode) -> bool:
    behind = graph.walk([(TRUE, result)], evidence.certain_parents)
    return any(evidence.is_freed(node) or _is_borrowed_layer(graph, node) for node in behind)


def _is_borrowed_layer(graph: Graph, node: GraphNode) -> bool:
    """Whether a node is a call of a part of another object, which forward calls too."""
    layer = evidence.supposed_layer(node)
    if layer is None or type(layer.parent) is not Unknown:
        return False
    return any(call.place.in_forward for call in callees.calls_of(graph.journal, layer))


def is_built_by_module(place: Place) -> bool:
    """Whether a place is in the constructor of one of the project's modules."""
    frame = place.frame.constructor
    return bool(frame and frame.in_project and frame.receiver and queries.is_module(frame.receiver))


def carrier(graph: Graph, reuse: Reuse) -> Store | None:
    """The attribute by which the freed graph got into the next step."""
    again, freed = graph.reach(reuse.second), reuse.first.time
    carried = {
        parent: node.place
        for node in again
        for _, parent in node.parents
        if node.place and parent.time < freed < node.time
    }
    for store in graph.journal.all(Store):
        for result in _results(store) if store.time < reuse.second.time else ():
            if (use := carried.get(result)) and store.time < use.time and _reads(use, store.name):
                return store
    return None


def _reads(use: Place, attribute: str) -> bool:
    """Whether one of the functions that lead to a place reads an attribute of this name."""
    bodies = [part for place in use.stack() if place.function for part in place.function.node.body]
    everything = list(nodes.walk(*bodies))
    targets = [
        target for node in everything if type(node) is nodes.Assign for target in node.targets
    ]
    stored = {*targets, *(item for t in targets if type(t) is nodes.Display for item in t.items)}
    return any(
        type(node) is nodes.Attribute and node.name == attribute and node not in stored
        for node in everything
    )
