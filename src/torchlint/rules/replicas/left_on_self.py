"""`forward` leaves something on `self` for later, but a replica is thrown away after each call.

A loss that the caller reads from the module, a counter and a rebound buffer all keep their old
values under DataParallel. Unless the project uses DataParallel, a report is
[held back](../configuration.md#findings-that-are-held-back).

## Example

```python
class Sparse(nn.Module):
    def forward(self, x):
        self.penalty = x.abs().mean()
        return x


model = Sparse()
model.penalty = None
nn.DataParallel(model)(torch.randn(2, 4))
assert model.penalty is not None
```

## Use instead

```python
class Sparse(nn.Module):
    def forward(self, x):
        return x, x.abs().mean()


_, penalty = nn.DataParallel(Sparse())(torch.randn(2, 4))
assert penalty is not None
```

## Fix safety

There is no fix. Return the value, or update a buffer in place, which survives from the first GPU.

## Known misses

- Attributes that only another file reads, unless that file also wraps a model.
"""

from collections.abc import Iterator

from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.lost_state import lost_stores
from torchlint.rules.replicas.signs import unless_used
from torchlint.rules.rule import rule


@rule(
    "TL307",
    "state-left-on-replica",
    __doc__,
    errors=(r"unsupported operand type\(s\) for .*'NoneType'",),
)
def check(context: Context) -> Iterator[Finding]:
    for store, reader in lost_stores(context.journal):
        outcome = (
            f"{context.line(reader.place)} will read a stale value; return the value instead"
            if reader
            else "the update will be lost; update a buffer in place instead"
        )
        yield Finding(
            store.place.node,
            f"forward sets `{store.name}` on a DataParallel replica, which is thrown away, so "
            f"{outcome}",
            [(reader.place if reader else None, "read here")],
            hold=unless_used(context, store.place),
        )
