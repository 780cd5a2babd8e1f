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

from torchlint.analysis.timeline import (
    origin,
)
from torchlint.analysis.values import Const
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL418", "loader-without-workers", __doc__, default=False)
def check(context: Context) -> Iterator[Finding]:
    for event in context.timeline.calls(training.DATA_LOADER):
        call = event.call
        if not event.place.frame.checked or call.more_keywords or call.unplaced:
            continue
        workers = call.get(5, "num_workers")
        if workers is None or (type(workers) is Const and not workers.value):
            if origin(call.get(0, "dataset")) != training.TENSOR_DATASET:
                yield Finding(
                    event.place.node,
                    "this loader has no workers, so the model waits while each batch is loaded; "
                    "pass num_workers",
                )
