"""A checkpointed function has a side effect that changes its recomputation or loses a gradient.

Backward calls the function a second time. If it pops from a list, reads a list that it has grown,
advances a counter that it reads, or draws from its own `torch.Generator`, `random` or NumPy, the
second call computes something else, unless it seeds that generator first. What it adds to a meter
is counted twice. In reentrant mode, a loss that it leaves in a list or on `self` has no graph.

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

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.places import Place
from torchlint.rules.checkpointing.recomputation import Recomputation
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (
    r"pop from empty list",
    r"different metadata than during the forward pass",
    r"different number of tensors was saved",
)
_REPEATED = "so the recomputation in backward can differ from the forward pass"


@rule("TL209", "side-effect-in-checkpoint", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project():
        for place, what, result in _side_effects(context, segment):
            if not context.segments.is_backpropagated(segment):
                break
            yield Finding(
                segment.place.node,
                f"the checkpointed function {what} ({context.line(place)}), {result}; do that "
                "outside the function, and pass or return the value",
                [(place, "the side effect")],
            )


def _side_effects(context: Context, segment: Segment) -> Iterator[tuple[Place, str, str]]:
    again = Recomputation(context.graph, segment)
    for effects, what in (
        (again.takings(), "removes an item from a container that was made outside it"),
        (again.foreign_draws(), "draws a random number outside torch"),
        (again.growths(), "appends to a list that it reads"),
        (again.own_draws(), "draws from its own generator"),
    ):
        yield from ((effect.place, what, _REPEATED) for effect in effects)
    for tally in again.tallies():
        yield tally.place, "adds to a running total", "so backward will count the value again"
    for store in again.counters():
        yield store.place, f"reads and advances `{store.name}`", _REPEATED
    for lost in context.segments.lost_outputs(segment) if segment.reentrant else ():
        if not lost.is_returned and lost.node.place:
            what = "leaves a result for the loss"
            yield lost.node.place, what, "which will silently have no gradient"
