"""`forward` iterates over `parameters()` or reads `state_dict()`, which a replica lacks.

In a DataParallel replica a loop over parameters silently does nothing, so an L2 penalty becomes 0
and a momentum update is skipped. `state_dict()` and `get_parameter` have no weights to give. A sum
that is multiplied by zero, to keep DistributedDataParallel content, is not reported.

It is [held back](../configuration.md#findings-that-are-held-back) unless a program is seen to wrap
the module in DataParallel, or to give it to a trainer that does.

## Example

```python
class Ridge(nn.Module):
    def __init__(self):
        super().__init__()
        self.fit = nn.Linear(4, 1)

    def forward(self, x):
        return self.fit(x) + sum(p.square().sum() for p in self.parameters())


model, x = Ridge(), torch.randn(2, 4)
assert torch.allclose(nn.DataParallel(model)(x), model(x))
```

## Use instead

```python
class Ridge(nn.Module):
    def __init__(self):
        super().__init__()
        self.fit = nn.Linear(4, 1)

    def forward(self, x):
        return self.fit(x) + sum(p.square().sum() for p in (self.fit.weight, self.fit.bias))


model, x = Ridge(), torch.randn(2, 4)
assert torch.allclose(nn.DataParallel(model)(x), model(x))
```

## Fix safety

There is no fix. Name the parameters, or do the work outside `forward`.

## Known misses

- Modules that `forward` gets as arguments.
"""

from collections.abc import Iterator

from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.parameter_reads import empty_reads
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule


@rule(
    "TL302",
    "parameters-read-in-forward",
    __doc__,
    errors=(r"Caught (KeyError|AttributeError) in replica",),
    records=replicated,
)
def check(context: Context) -> Iterator[Finding]:
    for read in empty_reads(context.journal):
        if read.wanted == "all":
            outcome = "finds no weights" if read.error else "silently finds nothing"
            finding = Finding(
                read.anchor.node,
                f"{context.quote(read.anchor)} looks parameters up during forward, and a "
                f"replica has none registered, so it {outcome} under DataParallel on several "
                "GPUs; use each parameter by its name, or do this outside forward",
                [(read.place, "parameters are read here")],
            )
            yield under_data_parallel(
                context, finding, read.anchor, read.module, is_selectable=True
            )
