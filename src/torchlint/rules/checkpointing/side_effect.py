"""A checkpointed function has a side effect that changes its recomputation or loses a gradient.

Backward calls the function a second time. If it pops from a list, reads a list that it has grown,
advances a counter that it reads, or draws from its own `torch.Generator`, `random` or NumPy, the
second call computes something else. In reentrant mode, a loss that it leaves in a list or on `self`
has no history.

## Error

```text
pop from empty list
```

Others are a CheckpointError about saved tensors that differ, or nothing but wrong gradients.

## Example

```python
def merge(x, skips):
    return x * skips.pop()


x = torch.randn(4, requires_grad=True)
checkpoint(merge, x, [torch.randn(4)], use_reentrant=False).sum().backward()
```

## Use instead

```python
x, skips = torch.randn(4, requires_grad=True), [torch.randn(4)]
checkpoint(torch.mul, x, skips.pop(), use_reentrant=False).sum().backward()
```

## Fix safety

There is no fix. Move the side effect out of the function, and pass or return the values.

## Known misses

- Effects inside objects from other packages, such as a key-value cache.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Segment, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Unknown
from torchlint.analysis.query import queries
from torchlint.analysis.semantics.conditions import kind_of
from torchlint.ir import nodes
from torchlint.rules.checkpointing.calls import is_backpropagated, segments
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (
    r"pop from empty list",
    r"different metadata than during the forward pass",
    r"different number of tensors was saved",
)
_REPEATED = "so the recomputation in backward will differ from the forward pass"


@rule("TL209", "side-effect-in-checkpoint", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in segments(context):
        for place, what in (
            *_effects(context, segment),
            *_counters(context, segment),
            *_lost_losses(context, segment),
        ):
            if is_backpropagated(context, segment):
                yield Finding(
                    segment.place.node,
                    f"the checkpointed function {what.format(context.line(place))}; do that "
                    "outside the function, and pass or return the value",
                    [(place, "the side effect")],
                )


def _effects(context: Context, segment: Segment) -> Iterator[tuple[Place, str]]:
    for effect in segment.effects:
        if not context.logic.can_happen(segment.guard, effect.guard):
            continue
        kinds = {other.kind for other in segment.effects if other.target is effect.target}
        if {"add", "take"} <= kinds:
            continue  # a stack, which it leaves as it found it
        if effect.kind == "take":
            yield effect.place, f"takes from a container that outlives it ({{}}), {_REPEATED}"
        elif effect.kind == "random":
            yield effect.place, f"draws a number outside torch ({{}}), {_REPEATED}"
        elif effect.kind == "add" and "read" in kinds:
            yield effect.place, f"grows a list that it reads ({{}}), {_REPEATED}"
        elif effect.kind == "generator" and type(generator := effect.target) is Unknown:
            made = (
                generator.call.place
                if generator.call and generator.origin.startswith("torch.Generator")
                else None
            )
            if made and (made.time < segment.time or made.frame.constructor):
                yield effect.place, f"draws from its own generator ({{}}), {_REPEATED}"


def _counters(context: Context, segment: Segment) -> Iterator[tuple[Place, str]]:
    for store in context.events(Store):
        statement = store.place.node
        if (
            not segment.holds(store.time)
            or store.place.frame.constructor
            or kind_of(store.value) != "number"
        ):
            continue
        loads = [
            load
            for load in context.events(Load)
            if segment.holds(load.time) and load.owner is store.owner and load.name == store.name
        ]
        own = [load for load in loads if statement.start <= load.place.node.start < statement.end]
        if own and len(loads) > len(own) and isinstance(statement, nodes.Assign | nodes.AugAssign):
            if context.logic.can_happen(segment.guard, store.guard):
                yield store.place, f"advances `{store.name}` ({{}}) and reads it, {_REPEATED}"


def _lost_losses(context: Context, segment: Segment) -> Iterator[tuple[Place, str]]:
    returned = (
        {tensor.history.node for tensor in queries.tensors(segment.place.result)}
        if segment.place.result
        else set()
    )
    for node, user, backward, reached in (
        context.segments.lost_outputs(segment) if segment.reentrant else ()
    ):
        if node not in returned and node.place and (user or backward.kind != "assumed"):
            if context.logic.can_happen(context.logic.both(segment.guard, backward.guard), reached):
                yield (
                    node.place,
                    "leaves a result ({}) for the loss, which will silently have no gradient",
                )
