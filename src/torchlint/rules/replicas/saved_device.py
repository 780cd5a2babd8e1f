"""`forward` puts tensors on a particular GPU that was saved when the module was made.

Each DataParallel replica runs on a GPU of its own. A bare "cuda" follows the replica and is fine;
"cuda:0" does not. The rule applies only in a project that uses DataParallel.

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

- Devices that come from another file, where it is unknown whether they name a GPU.
- A module that saves two different GPUs, which is taken to be split over them.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Operation
from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.readings import kept_for_forward, may_be_replicated
from torchlint.rules.rule import rule


@rule("TL306", "device-saved-at-init", __doc__, errors=(OTHER_DEVICE,))
def check(context: Context) -> Iterator[Finding]:
    for store, load in kept_for_forward(context):
        if not _names_one_gpu(load.value):
            continue
        calls = [*context.events(Operation), *context.events(Invocation)]
        is_passed = any(
            call.place.frame is load.place.frame
            and any(node is load.place.node for node, _ in (call.place.inputs or [])[1:])
            for call in calls
        )
        if is_passed and may_be_replicated(context, store.owner):
            yield Finding(
                load.place.node,
                f"{context.quote(load.place)} names one GPU ({context.line(store.place)}), so the "
                "other DataParallel replicas will raise on tensors from two devices; take the "
                "device from an input or a weight",
                [(store.place, "saved here")],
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
