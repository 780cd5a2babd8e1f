"""`forward` uses a ParameterList or a ParameterDict, which old torch leaves empty in a replica.

The fault lasts until torch 1.11. The rule applies when the target torch is 1.11 or older
and is [held back](../configuration.md#findings-that-are-held-back) unless a program
is seen to wrap the module in DataParallel.

## Example

This fails only on such an old torch, with "index 0 is out of range".

```python
class Prompted(nn.Module):
    def __init__(self):
        super().__init__()
        self.prompts = nn.ParameterList([nn.Parameter(torch.zeros(4))])

    def forward(self, x):
        return x + self.prompts[0]


nn.DataParallel(Prompted())(torch.randn(2, 4))
```

## Use instead

```python
class Prompted(nn.Module):
    def __init__(self):
        super().__init__()
        self.prompts = nn.Parameter(torch.zeros(1, 4))

    def forward(self, x):
        return x + self.prompts[0]


nn.DataParallel(Prompted())(torch.randn(2, 4))
```

## Fix safety

There is no fix: stacking or renaming the parameters changes the keys of `state_dict()`.

## Known misses

- Projects that run on an old torch without declaring it.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Instance
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import kept_for_forward
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule

_MENDED_IN = (1, 12)
_ERRORS = (
    r"nn\.Parameter(List|Dict) is being used with DataParallel",
    r"index \d+ is out of range",
)


@rule("TL309", "parameter-list-in-replica", __doc__, errors=_ERRORS, records=replicated)
def check(context: Context) -> Iterator[Finding]:
    if not context.environment.releases("torch").declared_before(_MENDED_IN):
        return
    for kept in kept_for_forward(context.journal):
        store, layer = kept.store, kept.value.layer if type(kept.value) is Instance else ""
        if layer.startswith("torch.nn.Parameter"):
            finding = Finding(
                store.place.node,
                f"`{store.name}` is a {layer.rpartition('.')[2]}, which is empty in DataParallel "
                "replicas on the torch that this project targets, so forward will fail on "
                "several GPUs; use one stacked nn.Parameter, or a newer torch",
                [(kept.load.place, "used in forward")],
            )
            yield under_data_parallel(context, finding, store.place, store.owner)
