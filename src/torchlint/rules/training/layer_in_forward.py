"""`forward` makes a layer with weights, uses it and drops it.

The layer gets new random weights on every call. No optimizer sees them and no checkpoint has them.

## Example

```python
class Head(nn.Module):
    def forward(self, x):
        return nn.Linear(4, 2)(x)


head, x = Head(), torch.ones(4)
assert torch.equal(head(x), head(x))
```

## Use instead

```python
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    def forward(self, x):
        return self.linear(x)


head, x = Head(), torch.ones(4)
assert torch.equal(head(x), head(x))
```

## Fix safety

There is no fix: the layer's sizes often depend on the input.

## Known misses

- Layers that `forward` stores on the module, or whose weights it reads or sets.
- Normalization layers, whose initial weights change nothing.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load
from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.values import External, Instance
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import contents, has_parameters
from torchlint.analysis.query.timeline import receiver
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL414", "layer-created-in-forward", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for call in context.events(Invocation):
        layer = call.callee
        if type(layer) is not Instance or layer.cls or layer.children:
            continue
        frame = layer.made.frame
        if not frame.forward or not frame.checked or frame.constructor:
            continue
        if has_parameters(layer) and "Norm" not in layer.layer:
            if not _is_kept(layer, frame.forward) and not _is_prepared(context, layer):
                yield Finding(
                    layer.made.node,
                    f"{context.quote(layer.made)} gets new random weights on every call of "
                    "forward, so it is never trained or saved; make it in __init__",
                    [(call.place, "used here")],
                )


def _is_kept(layer: Instance, forward: Frame) -> bool:
    holders = list(queries.holders(layer))
    if any(type(holder) is not Instance or holder.cls for holder in holders):
        return True
    module = forward.receiver
    attributes = module.attributes.values() if type(module) is Instance else ()
    return any(part in holders for value in attributes for part in contents(value))


def _is_prepared(context: Context, layer: Instance) -> bool:
    """Whether something may give it weights, as is done for a fixed filter."""
    holders = set(queries.holders(layer))
    calls = context.timeline.calls(".load_state_dict", ".parameters", ".apply")
    return (
        bool(layer.stores)
        or any(load.owner is layer for load in context.events(Load))
        or any(receiver(call) in holders for call in calls)
        or any(
            not holders.isdisjoint(call.call.values())
            for call in context.events(Invocation)
            if not (type(call.callee) is External and call.callee.name == "torch.nn.Sequential")
        )
    )
