"""The checkpointed branch calls a layer without a tensor that the plain branch passes.

The model then computes something else whenever checkpointing is on, such as attention without its
mask. torch raises nothing.

## Example

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Use instead

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, mask, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Fix safety

There is no fix: where the argument goes depends on the layer's signature and on the mode.

## Known misses

- Arguments that are not known to be tensors. Flags and caches are often left out on purpose.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Segment
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    Function,
    Instance,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.semantics.autograd import as_tensor, known_tensor
from torchlint.ir import nodes
from torchlint.rules.checkpointing.calls import segments
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL211", "argument-dropped-under-checkpoint", __doc__)
def check(context: Context) -> Iterator[Finding]:
    calls = context.own_events(Invocation)
    for segment in segments(context):
        inside = {
            _identity(call.callee): call for call in reversed(calls) if call.segment is segment
        }
        twins = [
            call
            for call in calls
            if call.place.function is segment.place.function and call.segment is None
        ]
        for twin in twins:
            inner = inside.get(_identity(twin.callee))
            if inner and _identity(twin.callee) and _is_other_branch(context, segment, twin):
                for name in _dropped(segment, inner, twin):
                    yield Finding(
                        segment.place.node,
                        f"the plain call on {context.line(twin.place)} passes `{name}` and this "
                        "checkpointed one does not, so the model silently computes something "
                        "else with checkpointing on; pass it here too",
                        [(twin.place, "the plain call")],
                    )


def _identity(callee: Value) -> object:
    """What makes two callees the same code."""
    if type(callee) is Bound:
        return callee.function.node
    if type(callee) is Builtin:
        return (
            callee.receiver.members.get(callee.name) if type(callee.receiver) is Unknown else None
        )
    return (
        callee.node
        if type(callee) is Function
        else callee
        if isinstance(callee, Instance | Unknown)
        else None
    )


def _is_other_branch(context: Context, segment: Segment, twin: Invocation) -> bool:
    if twin.place.frame is segment.place.frame:
        return not context.logic.both(twin.guard, segment.guard)
    # With the flag known, each call of the function takes one branch.
    same_run = [other for other in context.events(Segment) if other.place.frame is twin.place.frame]
    plain_run = [
        call
        for call in context.events(Invocation)
        if call.place.frame is segment.place.frame and call.place.node is twin.place.node
    ]
    return not same_run and not plain_run


def _dropped(segment: Segment, inner: Invocation, twin: Invocation) -> list[str]:
    if (
        inner.call.unplaced
        or inner.call.more_keywords
        or len(inner.call.values()) >= len(twin.call.values())
    ):
        return []
    mentioned = {node.name for node in nodes.walk(segment.place.node) if type(node) is nodes.Name}
    mentioned |= {capture.name for capture in segment.captures}
    received = {
        tensor.storage for given in inner.call.values() for tensor in queries.tensors(given)
    }
    return [
        node.name
        for node, value in (twin.place.inputs or [])[2:]
        if type(node) is nodes.Name and node.name not in mentioned
        if any(
            (tensor := _tensor(option)) and tensor.storage not in received
            for option in queries.alternatives(value)
        )
    ]


def _tensor(value: Value) -> Tensor | None:
    if type(value) is Unknown and value.origin.startswith("torch."):
        return as_tensor(value)
    return known_tensor(value)
