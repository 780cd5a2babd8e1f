"""Sums and lists that outlive a turn of a loop, and the graphs that they keep alive."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Backward, Event, Invocation, Turn
from torchlint.analysis.model.values import NONE, Sequence, Tensor, Unknown, Value
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.query.queries import alternatives, tensor_of
from torchlint.analysis.query.timeline import Timeline, receiver
from torchlint.ir import nodes

_LONGEST_DETOUR = 3  # operations between the loss and what is kept, as in `loss.mean() * size`


@dataclass(frozen=True, slots=True)
class Addition:
    """A value is added to a total or a list that an earlier turn has added to."""

    event: Event
    value: Value
    turn: Turn


def additions(timeline: Timeline) -> Iterator[Addition]:
    yield from _sums(timeline)
    yield from _appends(timeline)


def _sums(timeline: Timeline) -> Iterator[Addition]:
    for event in timeline.operations(("__iadd__", "__add__")):
        turn = timeline.turn(event)
        for total in alternatives(event.arguments["input"]) if turn and event.grad else ():
            tensor = tensor_of(total)
            if turn and tensor and tensor.storage.time < turn.time:
                made = tensor.storage.place
                if event.name == "__iadd__" or (made and made.node is event.place.node):
                    yield Addition(event, event.arguments.get("other", NONE), turn)


def _appends(timeline: Timeline) -> Iterator[Addition]:
    emptied = {receiver(call) for call in timeline.calls(".pop", ".clear")}
    latest: dict[tuple[Value, nodes.Node], Invocation] = {}
    for call in timeline.calls(".append"):
        target = receiver(call)
        if type(target) is Sequence and target not in emptied and call.place.is_checked:
            earlier, latest[target, call.place.node] = latest.get((target, call.place.node)), call
            if earlier and (turn := timeline.repeating(earlier, call)):
                yield Addition(call, call.call.get(0) or NONE, turn)


def is_spent(timeline: Timeline, graph: Graph, addition: Addition, backward: Backward) -> bool:
    """Whether each turn's backward frees the value's graph without going through the total."""
    logic, event, value, turn = timeline.logic, addition.event, addition.value, addition.turn
    tensor = tensor_of(value)
    node = tensor and tensor.history.node
    if not node or node.time < turn.time or timeline.turn(backward) is not turn:
        return False
    reach = graph.reach(backward)
    if any(reached.place is event.place for reached in reach):
        return False
    sources = [node]
    for _ in range(_LONGEST_DETOUR):
        sources += [parent for at in sources if not at.is_guessed for _, parent in at.parents]
    if type(value) is not Tensor:
        # Any part of an unknown result may be a number, except the one that is backpropagated.
        if not _may_be_loss(value, backward):
            return False
        reach = {root: guard for guard, root in backward.roots}
    reached = logic.any_of(reach[at] for at in sources if at in reach and at.time > turn.time)
    return logic.must_happen(
        logic.both(event.guard, backward.guard), logic.all_of(reached, backward.frees, node.guard)
    ) and logic.must_happen(logic.both(event.guard, node.guard), backward.guard)


def _may_be_loss(value: Value, backward: Backward) -> bool:
    # It is the receiver, or the argument of a framework's `backward`.
    given = [part for _, part in (backward.place.inputs or [])[:2]]
    return value in given or not any(type(v) is Unknown and v.parent for v in (value, *given[:1]))
