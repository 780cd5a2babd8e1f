"""The result of a tensor method such as `to`, `detach` or `clamp` is thrown away.

These methods return a tensor and leave the old one as it was. `to` changes a module in place, but
never a tensor. A change of shape is reported only in a model, in a loss and at the top level.

## Example

```python
x = torch.full((4,), 5.0)
x.clamp(0, 1)
assert x.max() <= 1
```

## Use instead

```python
x = torch.full((4,), 5.0)
x = x.clamp(0, 1)
assert x.max() <= 1
```

## Fix safety

Unsafe: assigning the result makes the statement take effect, which later code may not expect.

## Known misses

- Values that are not known to be tensors, such as a batch that only an unseen model takes.
- `x.cpu()` where no later call takes `x`.
- The top level of a notebook, where the result is shown, and a statement that is alone in a `with`
  or `try` block, where it is timed or expected to raise.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Discarded, Event, Invocation, Operation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Tensor, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.queries import is_module, known_tensor, placement_of, tensor_of
from torchlint.analysis.query.statements import ancestors
from torchlint.analysis.query.timeline import Timeline
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names, training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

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
    consumers = _consumers(timeline)
    for event in timeline.operations(training.SEEMINGLY_IN_PLACE):
        place = event.place
        if event.name == "detach" and not any(map(_may_have_graph, event.operands)):
            continue  # assigning the result would change nothing either
        is_data = place.function and not (
            place.in_forward or any(map(_may_have_graph, event.operands))
        )
        if event.name in training.RESHAPES and is_data:
            continue  # code that prepares data has long been working with the old shape
        if event.name == "cuda" and all(
            placement_of(t).device == "accelerator" for t in event.operands
        ):
            continue  # it is there already
        if place.node in dropped and place.inputs and _is_tensor(place.inputs[0][1], event, uses):
            # A copy to the host that nothing wants is a way to wait for the device.
            later = timeline.each_between(consumers[place.inputs[0][1]], event, None)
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


def _consumers(timeline: Timeline) -> defaultdict[Value, list[Event]]:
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


@rule("TL412", "discarded-result", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    for place in discarded_copies(context.timeline):
        if place.function is None and place.module.source.path.endswith(".ipynb"):
            continue
        statement, parent = ancestors(place)[:2]
        blocks = (getattr(parent, field, ()) for field in ("body", "otherwise", "final"))
        block = next(list(block) for block in blocks if statement in block)
        if not (isinstance(parent, nodes.With | nodes.Try) and len(block) == 1):
            yield Finding(
                place.node,
                f"{context.quote(place)} returns a tensor and leaves the old one as it was, so "
                "this statement has no effect; assign the result",
                fix=None if statement is block[-1] else _assign(context, place, statement),
            )


def _assign(context: Context, place: Place, statement: nodes.Node) -> Fix | None:
    assert place.inputs
    subject = place.inputs[0][0]
    if type(subject) is not nodes.Name or not is_local(subject.name, place):
        return None
    edit = context.edit.statement(statement, codemods.assign_to(subject.name, lambda value: value))
    return make_fix(f"assign it to `{subject.name}`", edit, safe=False)


def is_local(name: str, place: Place) -> bool:
    """Whether assigning to a name there changes the variable that reading it gives."""
    return place.function is None or name in place.frame.scope.variables
