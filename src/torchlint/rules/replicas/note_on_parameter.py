"""`forward` reads a Python attribute of a parameter, which a DataParallel replica's copy lacks.

A replica gets new tensors for its parameters and buffers, with the same values and nothing else.
A report is [held back](../configuration.md#findings-that-are-held-back) unless a program
is seen to wrap the module in DataParallel.

## Error

```text
'Tensor' object has no attribute
```

## Example

```python
class Pruned(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))
        self.scale.share = 0.5

    def forward(self, x):
        return x * self.scale * self.scale.share


nn.DataParallel(Pruned())(torch.randn(8, 4))
```

## Use instead

```python
class Pruned(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))
        self.share = 0.5

    def forward(self, x):
        return x * self.scale * self.share


nn.DataParallel(Pruned())(torch.randn(8, 4))
```

## Fix safety

There is no fix: other code, such as an optimizer, may read the attribute from the parameter.

## Known misses

- Reads by `getattr`, and reads under a condition, which may be a test for the attribute.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal, NoteRead
from torchlint.analysis.model.values import Tensor
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule


@rule(
    "TL310",
    "attribute-on-parameter",
    __doc__,
    errors=(r"'Tensor' object has no attribute",),
    records=replicated,
)
def check(context: Context) -> Iterator[Finding]:
    for read in lost_notes(context.journal):
        finding = Finding(
            read.place.node,
            f"{context.quote(read.place)} is a Python attribute of a tensor, which "
            "DataParallel does not copy to its replicas, so it raises AttributeError on "
            "several GPUs; keep the value on the module",
            [(read.store.place, "set here")],
        )
        yield under_data_parallel(context, finding, read.place, None)


def lost_notes(journal: Journal) -> Iterator[NoteRead]:
    """Reads in forward of a Python attribute of a parameter. A replica has other tensors."""
    for read in journal.all(NoteRead):
        tensor, place = read.store.owner, read.place
        owner = tensor.storage.owner if type(tensor) is Tensor else None
        is_plain = type(place.node) is nodes.Attribute and not read.is_caught
        if owner and is_plain and place.in_project and not read.store.place.in_forward:
            running = set(place.frame.modules_in_forward()).intersection(
                queries.with_parents(owner)
            )
            if running and journal.logic.must_happen(place.frame.guard, read.guard):
                yield read
