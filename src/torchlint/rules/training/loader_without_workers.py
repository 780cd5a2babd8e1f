"""A DataLoader has no worker processes.

It then loads each batch in the training process, while the GPU waits. The rule is off by default,
because that is the faster way for data that is already in memory.

## Example

```python
from torch.utils.data import DataLoader


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.randn(3, 32, 32)


loader = DataLoader(Noise(), batch_size=4)
```

## Use instead

```python
from torch.utils.data import DataLoader


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.randn(3, 32, 32)


loader = DataLoader(Noise(), batch_size=4, num_workers=2)
```

## Fix safety

There is no fix: the right number depends on the machine, and workers need a dataset that pickles.

## Known misses

- A number of workers that comes from a setting.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Const
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_POSITION = 5
_MESSAGE = (
    "this loader has no workers, so the model waits while each batch is loaded; pass num_workers"
)


@rule("TL418", "loader-without-workers", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for event in context.timeline.calls(training.DATA_LOADER):
        call = event.call
        if event.place.in_project and not call.more_keywords and not call.unplaced:
            workers = call.get(_POSITION, "num_workers")
            if workers is None or (type(workers) is Const and not workers.value):
                yield Finding(event.place.node, _MESSAGE)
    # The interpreter does not get to all code.
    for _, node in context.references.calls(training.DATA_LOADER):
        if _spells_no_workers(node):
            yield Finding(node, _MESSAGE)


def _spells_no_workers(call: nodes.Call) -> bool:
    if given := call.keyword("num_workers"):
        return type(given.value) is nodes.Literal and given.value.value == 0
    keywords = [argument.keyword for argument in call.arguments]
    return keywords.count("") <= _POSITION and {"*", "**"}.isdisjoint(keywords)
