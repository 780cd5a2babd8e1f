"""`forward` puts tensors on a particular GPU that was saved when the module was made.

Each DataParallel replica runs on a GPU of its own. A bare "cuda" follows the replica and is fine;
"cuda:0" does not. Unless the project uses DataParallel, a report is
[held back](../configuration.md#findings-that-are-held-back).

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

from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import unless_used
from torchlint.rules.replicas.stranded import saved_devices
from torchlint.rules.rule import rule


@rule("TL306", "device-saved-at-init", __doc__, errors=(OTHER_DEVICE,))
def check(context: Context) -> Iterator[Finding]:
    for kept in saved_devices(context.journal):
        read, saved = kept.load.place, kept.store.place
        yield Finding(
            read.node,
            f"{context.quote(read)} names one GPU ({context.line(saved)}), so under DataParallel "
            "the replicas on the others mix two devices and raise; take the device from an input "
            "or a weight",
            [(saved, "saved here")],
            hold=unless_used(context, read),
        )
