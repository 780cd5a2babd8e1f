"""The result of a tensor method such as `to`, `detach` or `clamp` is thrown away.

These methods return a tensor and leave the old one as it was. `to` changes a module in place, but
never a tensor.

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

from collections.abc import Container, Iterator

from torchlint.analysis.model.events import (
    Discarded,
    Event,
    Invocation,
    Operation,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import known_tensor, tensor_of
from torchlint.analysis.query.timeline import receiver
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names, training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL412", "discarded-result", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    dropped = {
        node: node.function
        for event in context.events(Discarded)
        if type(node := event.place.node) is nodes.Call and type(node.function) is nodes.Attribute
        if node.function.name in training.SEEMINGLY_IN_PLACE
    }
    for event in _on_tensors(context, dropped) if dropped else ():
        node = event.place.node
        if event.place.function is None and context.module.source.path.endswith(".ipynb"):
            continue
        holder, block, statement = _position(context, node)
        if not (isinstance(holder, nodes.With | nodes.Try) and len(block) == 1):
            yield Finding(
                node,
                f"{context.quote(node)} returns a tensor and leaves the old one as it was, so "
                "this statement has no effect; assign the result",
                fix=None if statement is block[-1] else _assign(context, event.place, statement),
            )


def _on_tensors(context: Context, calls: Container[nodes.Node]) -> Iterator[Event]:
    timeline = context.timeline
    for event in timeline.operations(training.SEEMINGLY_IN_PLACE):
        inputs = event.place.inputs
        if event.place.node in calls and inputs and _is_tensor(context, inputs[0][1], event):
            # A copy to the host that nothing wants is a way to wait for the device.
            if event.name != "cpu" or _is_used_later(context, inputs[0][1], event):
                yield event
    # What a loader yields shows itself to be a tensor only when an operator takes it.
    for call in timeline.calls(*(f".{name}" for name in names.MOVES)):
        subject = receiver(call)
        tensor = known_tensor(subject) if type(subject) is Unknown else None
        if call.place.node in calls and tensor and not queries.is_module(subject):
            later = timeline.between(context.events(Operation), call, None)
            uses = {use.name for use in later if tensor in use.operands}
            if uses - training.SEEMINGLY_IN_PLACE:
                yield call


def _is_used_later(context: Context, value: Value, event: Event) -> bool:
    events: list[Event] = [
        *context.timeline.between(context.events(Operation), event, None),
        *context.timeline.between(context.events(Invocation), event, None),
    ]
    return any(
        given is value
        for later in events
        if later.place.node is not event.place.node
        for _, given in later.place.inputs or ()
    )


def _is_tensor(context: Context, value: Value, use: Operation) -> bool:
    tensor = tensor_of(value)
    if tensor is None or not tensor.storage.is_tensor:
        return False
    if type(value) is not Unknown:
        return True
    # Other objects have methods of these names, so this call alone shows nothing.
    is_module = value.network and (value.network.is_confirmed or value.network.is_called)
    return not is_module and (
        use.name in names.MOVES
        or any(
            tensor in other.operands and other.name != use.name
            for other in context.events(Operation)
        )
    )


def _position(
    context: Context, call: nodes.Node
) -> tuple[nodes.Node, list[nodes.Node], nodes.Node]:
    """The compound statement and the block that hold a call, and the call's own statement."""
    return next(
        (holder, block, statement)
        for holder in nodes.walk(context.module.ir)
        for block in (getattr(holder, field, None) for field in ("body", "otherwise", "final"))
        if type(block) is list
        for statement in block
        if type(statement) is nodes.Discard and statement.value is call
    )


def _assign(context: Context, place: Place, statement: nodes.Node) -> Fix | None:
    assert place.inputs
    subject, function = place.inputs[0][0], place.function
    # Assigning to a name of an outer scope would make it a local.
    if type(subject) is not nodes.Name or (
        function and subject.name not in place.frame.scope.variables
    ):
        return None
    edit = context.edit.statement(statement, codemods.assign_to(subject.name, lambda value: value))
    return make_fix(f"assign it to `{subject.name}`", edit, safe=False)
