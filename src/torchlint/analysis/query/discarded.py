"""Calls of tensor methods whose result is thrown away, though it is their only effect."""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Discarded, Event, Invocation, Operation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Tensor, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.queries import is_module, known_tensor, tensor_of
from torchlint.analysis.query.timeline import Timeline
from torchlint.ir import nodes
from torchlint.knowledge import names, training

Uses = defaultdict[Tensor, list[Operation]]


def discarded_copies(timeline: Timeline) -> Iterator[Place]:
    dropped = {
        node
        for event in timeline.journal.all(Discarded)
        if type(node := event.place.node) is nodes.Call and type(node.function) is nodes.Attribute
        if node.function.name in training.SEEMINGLY_IN_PLACE
    }
    if not dropped:
        return
    uses: Uses = defaultdict(list)
    for operation in timeline.journal.all(Operation):
        for operand in operation.operands:
            uses[operand].append(operation)
    takers = _takers(timeline)
    for event in timeline.operations(training.SEEMINGLY_IN_PLACE):
        place = event.place
        if event.name == "detach" and not any(map(_may_have_graph, event.operands)):
            continue  # assigning the result would change nothing either
        if place.node in dropped and place.inputs and _is_tensor(place.inputs[0][1], event, uses):
            # A copy to the host that nothing wants is a way to wait for the device.
            later = timeline.each_between(takers[place.inputs[0][1]], event, None)
            if event.name != "cpu" or any(use.place.node is not place.node for use in later):
                yield place
    # What a loader yields shows itself to be a tensor only when an operator takes it.
    for call in timeline.calls(*(f".{name}" for name in sorted(names.MOVES))):
        subject = receiver(call)
        tensor = known_tensor(subject) if type(subject) is Unknown else None
        if call.place.node in dropped and tensor and not is_module(subject):
            operations = timeline.each_between(uses[tensor], call, None)
            if any(use.name not in training.SEEMINGLY_IN_PLACE for use in operations):
                yield call.place


def _may_have_graph(tensor: Tensor) -> bool:
    return bool(tensor.history.needs_grad) or tensor.history.is_uncertain


def _takers(timeline: Timeline) -> defaultdict[Value, list[Event]]:
    """The operations and calls that are given each value."""
    found: defaultdict[Value, list[Event]] = defaultdict(list)
    events: list[Event] = [*timeline.journal.all(Operation), *timeline.journal.all(Invocation)]
    for event in sorted(events, key=lambda event: event.time):
        for _, given in event.place.inputs or ():
            found[given].append(event)
    return found


def _is_tensor(value: Value, use: Operation, uses: Uses) -> bool:
    tensor = tensor_of(value)
    if tensor is None or not tensor.storage.is_tensor:
        return False
    if type(value) is not Unknown:
        return True
    if value.network and (value.network.is_confirmed or value.network.is_called):
        return False
    # Other objects have methods of these names, so this call alone shows nothing.
    return use.name in names.MOVES or any(other.name != use.name for other in uses[tensor])
