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

- Values that are not known to be tensors.
- The top level of a notebook, where the result is shown, and a statement that is alone in a `with`
  or `try` block, where it is timed or expected to raise.
"""

from collections.abc import Iterator

from torchlint.analysis.events import (
    Discarded,
    Operation,
)
from torchlint.analysis.frames import Place
from torchlint.analysis.queries import tensor_of
from torchlint.analysis.values import (
    Unknown,
    Value,
)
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
    for event in context.timeline.operations(training.SEEMINGLY_IN_PLACE) if dropped else ():
        node, inputs = event.place.node, event.place.inputs
        if node not in dropped or not inputs or not _is_tensor(context, inputs[0][1], event):
            continue
        if event.place.frame.function is None and context.module.source.path.endswith(".ipynb"):
            continue
        holder, block, statement = _position(context, node)
        if not (isinstance(holder, nodes.With | nodes.Try) and len(block) == 1):
            yield Finding(
                node,
                f"{context.quote(node)} returns a tensor and leaves the old one as it was, so "
                "this statement has no effect; assign the result",
                fix=None if statement is block[-1] else _assign(context, event.place, statement),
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
            tensor in other.operands and other.place.node is not use.place.node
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
    subject, function = place.inputs[0][0], place.frame.function
    # Assigning to a name of an outer scope would make it a local.
    if type(subject) is not nodes.Name or (
        function and subject.name not in place.frame.scope.variables
    ):
        return None
    edit = context.edit.statement(statement, codemods.assign_to(subject.name, lambda value: value))
    return make_fix(f"assign it to `{subject.name}`", edit, safe=False)
