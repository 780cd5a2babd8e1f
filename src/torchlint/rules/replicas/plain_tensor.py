"""`forward` computes with a tensor attribute that is neither a parameter nor a buffer.

DataParallel copies only parameters and buffers to each GPU, so a plain tensor stays where it was
made. The rule applies only in a project that uses DataParallel.

## Error

```text
Expected all tensors to be on the same device
```

## Example

```python
class Centered(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = torch.full((4,), 0.5)

    def forward(self, x):
        return x - self.mean


nn.DataParallel(Centered())(torch.randn(2, 4))
```

## Use instead

```python
class Centered(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.full((4,), 0.5), persistent=False)

    def forward(self, x):
        return x - self.mean


nn.DataParallel(Centered())(torch.randn(2, 4))
```

## Fix safety

Unsafe: a buffer with `persistent=False` leaves `state_dict()` as it was, but follows `.half()`.

## Known misses

- Tensors that may have no dimensions, since those mix with any device.
"""

from collections.abc import Iterator

from torchlint.analysis.query.stranded import plain_tensors
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.buffers import register_as_buffer
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import uses_data_parallel
from torchlint.rules.rule import rule


@rule("TL305", "plain-tensor-attribute", __doc__, fix="unsafe", errors=(OTHER_DEVICE,))
def check(context: Context) -> Iterator[Finding]:
    for kept, use in plain_tensors(context.journal):
        if uses_data_parallel(context):
            yield Finding(
                kept.store.place.node,
                f"`{kept.store.name}` is a plain tensor, which DataParallel does not copy to each "
                f"GPU, so {context.line(use.place)} will raise on several GPUs; use "
                "register_buffer(..., persistent=False)",
                [(use.place, "mixed with the replica's tensors")],
                register_as_buffer(context, kept.store),
            )
