"""Writes that spoil what an operation saved for backward, by the place that is to blame."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from torchlint.analysis.model.events import Backward, Invocation
from torchlint.analysis.model.logic import Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Bound, Builtin, Save
from torchlint.analysis.query import queries
from torchlint.analysis.query.evidence import parents_in_sight
from torchlint.analysis.query.graph import Graph, Overwrite
from torchlint.ir import nodes
from torchlint.knowledge import names


@dataclass(frozen=True, slots=True)
class InvalidatingWrite:
    """A place of the project whose writes make a backward fail."""

    place: Place
    overwrites: list[Overwrite]
    # For each backward: the runs that get to it and to the place, and those that then fail.
    outcomes: list[tuple[Guard, Guard]]


def invalidating_writes(graph: Graph, concerns: Callable[[Save], bool]) -> list[InvalidatingWrite]:
    """Those that write to activations, and do not raise at once."""
    logic = graph.logic
    groups: dict[tuple[Place, Backward], list[Overwrite]] = defaultdict(list)
    for found in graph.overwrites:
        write = found.write
        is_forbidden = write.grad and (
            write.on_leaf or (write.tensor.restriction and write.is_tracked)
        )
        if concerns(found.save) and not is_forbidden and write.tensor.storage.role != "parameter":
            anchor = write.place.beside(found.saver)
            if anchor.in_project:
                groups[anchor, found.backward].append(found)

    optional = {
        anchor.node
        for (anchor, _), group in groups.items()
        if _may_be_for_inference(logic, anchor, group[0])
    }
    sites: dict[nodes.Node, InvalidatingWrite] = {}
    for (anchor, backward), group in groups.items():
        if anchor.node in optional and not logic.must_happen(backward.guard, anchor.guard):
            continue
        outcome = logic.both(anchor.guard, backward.guard), _failing(logic, group)
        if logic.can_happen(*outcome):
            shown = _shown(anchor, group[0])
            site = sites.setdefault(shown.node, InvalidatingWrite(shown, [], []))
            site.overwrites.extend(group)
            site.outcomes.append(outcome)
    return list(sites.values())


def _failing(logic: Logic, group: list[Overwrite]) -> Guard:
    return logic.any_of(logic.both(found.write.guard, found.condition) for found in group)


def _may_be_for_inference(logic: Logic, anchor: Place, found: Overwrite) -> bool:
    """Whether only another setting selects the function, or hands it a cache to update.

    A layer is there to be trained, whichever setting selects it.
    """
    storage, frame = found.save.storage, anchor.frame
    is_callers = (
        storage.time < frame.scope.time
        and not storage.role
        and found.write.operation not in names.ACCUMULATING
    )
    if is_callers:
        return not logic.is_usual(anchor.guard)
    place = found.write.place
    is_layer = place.frame.forward is place.frame
    return not (is_layer or logic.is_usual(place.frame.guard))


def _shown(anchor: Place, found: Overwrite) -> Place:
    """The write itself if it spoils what an earlier call of its own function saved."""
    write = found.write.place
    is_same_function = any(place.function is write.function for place in found.saver.stack())
    return write if write.in_project and is_same_function else anchor


@dataclass(frozen=True, slots=True)
class WeightChange:
    place: Place  # in the project
    forward: Place
    overwrite: Overwrite


def weight_changes(graph: Graph) -> Iterator[WeightChange]:
    """Writes to parameters between a forward pass and its backward, in every run that has both."""
    logic = graph.logic
    in_sight = cache(lambda backward: graph.walk(backward.roots, parents_in_sight))
    groups: dict[tuple[Place, Backward], list[tuple[Place, Overwrite]]] = defaultdict(list)
    for found in graph.overwrites:
        write, saver = found.write, found.saver
        if write.tensor.storage.role != "parameter" or (write.grad and write.on_leaf):
            continue
        if saver.in_constructor or _is_freed(graph, found):
            continue  # the graph's age is the cause
        if found.save.node not in in_sight(found.backward):
            continue
        forward = saver.beside(write.place)
        if forward.in_project or write.place.beside(saver, found.backward.place).in_project:
            groups[write.place, found.backward].append((forward, found))

    for (place, backward), group in groups.items():
        failing = _failing(logic, [found for _, found in group])
        for forward, found in sorted(dict(group).items(), key=lambda pair: pair[0].time):
            other = forward if backward.kind == "assumed" else backward.place
            anchor = place.beside(other).nearest_in_project()
            where = logic.all_of(place.guard, forward.guard, backward.guard)
            if anchor and logic.must_happen(where, failing):
                yield WeightChange(anchor, forward, found)


def _is_freed(graph: Graph, found: Overwrite) -> bool:
    return any(
        reuse.second is found.backward and found.save.node in graph.reach(reuse.first)
        for reuse in graph.reuses
    )


def network_name(graph: Graph, found: Overwrite) -> nodes.Node | None:
    """The outermost expression by which the project calls or passes the weights' owner."""
    owner = found.save.storage.owner
    parents = list(queries.with_parents(owner)) if owner else []
    stack = [place for place in found.saver.stack() if place.in_project]
    for call in graph.journal.all(Invocation):
        callee, node = call.callee, call.place.node
        if call.place in stack and type(node) is nodes.Call:
            if callee in parents:
                return node.function
            if isinstance(callee, Bound | Builtin) and callee.receiver in parents:
                return getattr(node.function, "value", node.function)
    given = (node for place in stack for node, value in place.inputs or [] if value in parents)
    return next(given, None)
