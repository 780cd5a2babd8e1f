"""`forward` leaves something on `self` for later, but a replica is thrown away after each call.

A loss that the caller reads from the module, a counter and a rebound buffer all keep their old
values under DataParallel. A report is
[held back](../configuration.md#findings-that-are-held-back) unless a program is seen to wrap
the module in DataParallel.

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

- Attributes that only code outside the project reads.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Journal, Load, Store
from torchlint.analysis.model.values import Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.statements import ancestors
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import may_be_replicated
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule


@rule(
    "TL307",
    "state-left-on-replica",
    __doc__,
    errors=(r"unsupported operand type\(s\) for .*'NoneType'",),
    records=replicated,
)
def check(context: Context) -> Iterator[Finding]:
    for store, reader in lost_stores(context.journal):
        outcome = (
            f"{context.line(reader.place)} will read a stale value; return the value instead"
            if reader
            else "the update will be lost; update a buffer in place instead"
        )
        finding = Finding(
            store.place.node,
            f"forward sets `{store.name}` on a DataParallel replica, which is thrown away, so "
            f"{outcome}",
            [(reader.place if reader else None, "read here")],
        )
        yield under_data_parallel(context, finding, store.place, store.owner)


def lost_stores(journal: Journal) -> Iterator[tuple[Store, Load | None]]:
    """The lost stores, each with the caller's read, or None if the next forward needs it."""
    reads: defaultdict[tuple[Value, str], list[Load]] = defaultdict(list)
    for load in journal.all(Load):
        reads[load.owner, load.name].append(load)
    for store in journal.all(Store):
        place = store.place
        if place.in_project and place.in_forward and not place.in_constructor:
            if store.name and queries.is_module(store.owner):
                loads = reads[store.owner, store.name]
                reader = _reader_outside(store, loads)
                if reader or _accumulates(store, loads):
                    if may_be_replicated(journal, store.owner):
                        yield store, reader


def _reader_outside(store: Store, loads: list[Load]) -> Load | None:
    """A read by the caller of a result that forward does not use itself."""
    if not queries.tensors(store.value):
        return None
    if any(load.place.frame.forward and load.time < store.time for load in loads):
        return None
    for load in loads:
        frame = load.place.frame
        # Another method may well be called during some other module's forward.
        is_property = frame.function and "property" in (frame.function.decorators or ())
        is_caller = frame.receiver is not store.owner or is_property
        if is_caller and not frame.forward and load.time > store.time:
            return load
    return None


def _accumulates(store: Store, loads: list[Load]) -> bool:
    """Whether the new value is computed from the one that an earlier call left."""
    old = [
        load
        for load in loads
        if load.time < store.time and load.place.module is store.place.module
        if store.place.node.holds(load.place.node)
        if {nodes.AugAssign, nodes.Binary} & {*map(type, [load.place.node, *ancestors(load.place)])}
    ]
    if not old or old[-1].value is store.value:
        return False
    return old[-1].store is not None and not old[-1].store.place.frame.forward
