"""A loop moves the same unchanged tensor to a device in every iteration.

The rule is off by default, because the call costs next to nothing if the tensor is there already.

## Example

```python
device = "cuda" if torch.cuda.is_available() else "cpu"
weights = torch.rand(4)
for batch in torch.randn(8, 4, device=device):
    print(batch @ weights.to(device))
```

## Use instead

```python
device = "cuda" if torch.cuda.is_available() else "cpu"
weights = torch.rand(4).to(device)
for batch in torch.randn(8, 4, device=device):
    print(batch @ weights)
```

## Fix safety

There is no fix. Move the tensor once, before the loop.

## Known misses

- Tensors that are made out of sight, and equal tensors that are made anew in every iteration.
- Moves to the device of something that each iteration computes.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Operation
from torchlint.analysis.model.values import External, Tensor, Unknown
from torchlint.analysis.query.queries import key_of, placement_of
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL421", "repeated-transfer", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    latest: dict[tuple[nodes.Node, Tensor], Operation] = {}
    for event in context.timeline.operations(("to", "cuda")):
        tensor, node = event.arguments.get("input"), event.place.node
        if type(tensor) is not Tensor or placement_of(tensor).is_cast or tensor.storage.role:
            continue
        earlier, latest[node, tensor] = latest.get((node, tensor)), event
        if not earlier or tensor.storage.writes or tensor.history.node or not _is_move(event):
            continue
        if _destination(earlier) != _destination(event) or _is_cached(event):
            continue
        if context.timeline.repeating(earlier, event):
            yield Finding(
                node,
                f"{context.quote(node)} copies the same tensor in every iteration; move "
                "it once, before the loop",
                [(tensor.storage.place, "made here")],
            )


def _is_move(event: Operation) -> bool:
    """Whether a transfer names a device, and not only a dtype."""
    return event.name == "cuda" or any(
        type(value) is not External and not (type(value) is Unknown and value.kind == "dtype")
        for _, value in (event.place.inputs or [])[1:2]
    )


def _destination(event: Operation) -> list[object]:
    return [key_of(value) for _, value in (event.place.inputs or [])[1:2]]


def _is_cached(event: Operation) -> bool:
    """Whether a function on the way is decorated to remember its results."""
    functions = [place.function for place in event.place.stack()]
    return any(function and names.CACHES & (function.decorators or set()) for function in functions)
