"""`forward` leaves something on `self` for later, but a replica is thrown away after each call.

A loss that the caller reads from the module, a counter and a rebound buffer all keep their old
values under DataParallel. The rule applies only in a project that uses DataParallel.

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

- Attributes that only another file reads.
"""

from collections.abc import Iterator

from torchlint.analysis import networks, queries
from torchlint.analysis.events import Load, Store
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule(
    "TL307",
    "state-left-on-replica",
    __doc__,
    errors=(r"unsupported operand type\(s\) for .*'NoneType'",),
)
def check(context: Context) -> Iterator[Finding]:
    for store in context.own_events(Store):
        frame = store.place.frame
        if (
            not frame.forward
            or frame.constructor
            or not networks.is_module(store.owner)
            or not store.name
        ):
            continue
        loads = [
            load
            for load in context.events(Load)
            if load.owner is store.owner and load.name == store.name
        ]
        reader = _reader_outside(store, loads, context)
        if (reader or _accumulates(store, loads)) and context.environment.uses_data_parallel:
            lost = (
                f"{context.line(reader.place)} will read a stale value"
                if reader
                else "the update will be lost"
            )
            yield Finding(
                store.place.node,
                f"forward sets `{store.name}` on a DataParallel replica, which is thrown away, so "
                f"{lost}; "
                f"{'return the value instead' if reader else 'update a buffer in place instead'}",
                [(reader.place if reader else None, "read here")],
            )


def _reader_outside(store: Store, loads: list[Load], context: Context) -> Load | None:
    """A read outside forward of a result that forward does not use itself."""
    if not queries.tensors(store.value) or any(
        load.place.frame.forward and load.time < store.time for load in loads
    ):
        return None
    setters = {
        other.place.frame
        for other in context.events(Store)
        if other.name == store.name and other.owner is store.owner
    }
    return next(
        (
            load
            for load in loads
            if not load.place.frame.forward
            and load.time > store.time
            and (not load.place.frame.function or load.place.frame not in setters)
        ),
        None,
    )


def _accumulates(store: Store, loads: list[Load]) -> bool:
    """Whether the new value is made from the one that an earlier call left."""
    statement = store.place.node
    old = [
        load
        for load in loads
        if statement.start <= load.place.node.start < statement.end and load.time < store.time
    ]
    if (
        not old
        or not old[-1].store
        or old[-1].store.place.frame.forward
        or old[-1].value is store.value
    ):
        return False
    # Moving or casting it again in each call loses nothing.
    value = statement.value if type(statement) is nodes.Assign else None
    return not (
        type(value) is nodes.Call
        and getattr(value.function, "name", "") in {*names.MOVES, "type_as", "detach"}
    )
