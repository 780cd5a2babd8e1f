"""`forward` puts tensors on a particular GPU that was saved when the module was made.

Each DataParallel replica runs on a GPU of its own. A bare "cuda" follows the replica and is fine;
"cuda:0" does not. A report is
[held back](../configuration.md#findings-that-are-held-back) unless a program is seen to wrap
the module in DataParallel.

## Error

```text
Expected all tensors to be on the same device
```

## Example

```python
class Ramp(nn.Module):
    def __init__(self):
        super().__init__()
        self.device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")

    def forward(self, x):
        return x + torch.arange(4, device=self.device)


nn.DataParallel(Ramp())(torch.randn(2, 4))
```

## Use instead

```python
class Ramp(nn.Module):
    def forward(self, x):
        return x + torch.arange(4, device=x.device)


nn.DataParallel(Ramp())(torch.randn(2, 4))
```

## Fix safety

There is no fix: `x.device` is right only if that input is already on the weights' device.

## Known misses

- Devices that no code of the project is seen to name, such as one from the command line.
- A module that saves two different GPUs, which is taken to be split over them.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import (
    Invocation,
    Journal,
    Load,
    Operation,
    frame_of,
)
from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import (
    Kept,
    kept_for_forward,
    may_be_replicated,
)
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule


@rule("TL306", "device-saved-at-init", __doc__, errors=(OTHER_DEVICE,), records=replicated)
def check(context: Context) -> Iterator[Finding]:
    for kept in saved_devices(context.journal):
        read, saved = kept.load.place, kept.store.place
        finding = Finding(
            read.node,
            f"{context.quote(read)} names one GPU ({context.line(saved)}), so under DataParallel "
            "the replicas on the others mix two devices and raise; take the device from an input "
            "or a weight",
            [(saved, "saved here")],
        )
        yield under_data_parallel(context, finding, read, kept.store.owner)


def saved_devices(journal: Journal) -> Iterator[Kept]:
    """The kept devices that name one GPU, and that forward passes to something."""
    for kept in kept_for_forward(journal):
        if _names_one_gpu(kept.value) and _is_passed(journal, kept.load):
            if may_be_replicated(journal, kept.store.owner):
                yield kept


def _is_passed(journal: Journal, load: Load) -> bool:
    return any(
        node is load.place.node
        for kind in (Operation, Invocation)
        for call in journal.by(kind, frame_of).get(load.place.frame, ())
        for node, _ in (call.place.inputs or [])[1:]
    )


def _names_one_gpu(value: Value) -> bool:
    for option in queries.alternatives(value):
        if type(option) is Const and str(option.value).startswith("cuda:"):
            return True
        if type(option) is Unknown:
            if option.default and _names_one_gpu(option.default):
                return True
            if option.kind == "text" and option.name.startswith("cuda:"):
                return True
            given = option.call.values() if option.call and option.origin == "torch.device" else []
            if len(given) > 1 or any(map(_names_one_gpu, given)):
                return True
    return False
