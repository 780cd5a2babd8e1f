"""A checkpointed closure reads a name that has another value by the time of backward.

Backward calls the function again, and a closure then sees the variable's latest value. In a loop
over layers, every segment is recomputed with the last layer. Both modes are affected, and torch
raises nothing: the gradients are wrong.

## Example

```python
layers = [nn.Linear(4, 4), nn.Linear(4, 4)]
x = torch.randn(2, 4, requires_grad=True)
for layer in layers:
    x = checkpoint(lambda h: layer(h), x, use_reentrant=True)
x.sum().backward()
assert layers[0].weight.grad is not None
```

## Use instead

```python
layers = [nn.Linear(4, 4), nn.Linear(4, 4)]
x = torch.randn(2, 4, requires_grad=True)
for layer in layers:
    x = checkpoint(lambda h, layer=layer: layer(h), x, use_reentrant=True)
x.sum().backward()
assert layers[0].weight.grad is not None
```

## Fix safety

For a lambda written in the call, the variables are bound as defaults. That is safe unless one of
them may be an activation and the checkpoint may be reentrant, or a `nonlocal` or `global` names it.

## Known misses

- Variables whose values are unknown, or None by default, as `past_key_value` is in training.
- Attributes that are reassigned only under a condition.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Capture, Segment
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.checkpointing.modes import is_literal
from torchlint.rules.checkpointing.recomputation import Recomputation
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_READ, _CHANGED = "read here, and again in backward", "changed here"


@rule("TL204", "late-binding-in-checkpoint", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project():
        recomputation = Recomputation(context.graph, segment)
        for load, store in recomputation.rebound_attributes():
            yield Finding(
                segment.place.node,
                f"the checkpointed function reads {context.quote(load.place)}, which changes "
                f"({context.line(store.place)}) before backward calls it again, so the gradients "
                "will be silently wrong; pass it as an argument",
                [(load.place, _READ), (store.place, _CHANGED)],
            )
        stale = recomputation.rebound_variables()
        for capture, rebinding in stale.items():
            yield Finding(
                segment.place.node,
                f"the checkpointed function reads `{capture.name}`, which changes "
                f"({context.line(rebinding.place)}) before backward calls it again, so the "
                "gradients will be silently wrong; pass it as an argument, or bind it with "
                f"`{capture.name}={capture.name}`",
                [(capture.place, _READ), (rebinding.place, _CHANGED)],
                partial(_bind, context, segment, list(stale)),
            )


def _bind(context: Context, segment: Segment, captures: list[Capture]) -> Fix | None:
    call = segment.place.node
    if type(call) is not nodes.Call or not call.arguments:
        return None
    function = call.arguments[0].value
    if type(function) is not nodes.Function or not all(
        capture.place.module is segment.place.module and function.holds(capture.place.node)
        for capture in captures
    ):
        return None
    variables = sorted({capture.name for capture in captures})
    # A default is evaluated at once, so each name must be bound wherever the lambda is made.
    if not all(
        Recomputation(context.graph, twin).always_reads(name)
        and name not in twin.arguments.keywords
        for twin in context.segments.twins(segment)
        for name in variables
    ):
        return None
    may_hide_history = any(
        tensor.history.is_uncertain or (tensor.history.node and not tensor.history.is_leaf)
        for capture in captures
        if not queries.is_module(capture.value)
        for tensor in queries.tensors(capture.value)
    )
    sees_history = segment.reentrant is False and is_literal(call.keyword("use_reentrant"))
    edit = context.edit.expression(function, codemods.bind_defaults(variables))
    # A function that the lambda calls may rebind a variable, which a default would not follow.
    functions = nodes.find(nodes.Function, segment.place.module.ir)
    shared = {name for node in functions for name in node.outer}
    safe = shared.isdisjoint(variables) and (sees_history or not may_hide_history)
    return make_fix("bind the variables as defaults", edit, safe=safe)
