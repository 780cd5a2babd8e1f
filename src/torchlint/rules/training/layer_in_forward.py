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

from torchlint.analysis.query.temporary_layers import calls_of_temporary_layers
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL414", "layer-created-in-forward", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for call, layer in calls_of_temporary_layers(context.timeline):
        if "Norm" not in layer.layer:
            yield Finding(
                layer.made.node,
                f"{context.quote(layer.made)} gets new random weights on every call of "
                "forward, so it is never trained or saved; make it in __init__",
                [(call.place, "used here")],
            )
