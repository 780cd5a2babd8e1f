"""A module keeps a tensor as a plain attribute, and a method combines it with the model's tensors.

`model.to(device)` moves only parameters and buffers, so the attribute stays on the CPU. A report
is [held back](../configuration.md#findings-that-are-held-back) if nothing shows that the model is
moved to a GPU, or if the project sets a default device.

## Error

```text
on the expected device
```

That is the meta device's wording. On a GPU it is "Expected all tensors to be on the same device".

## Example

```python
class Positions(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.table = torch.arange(4.0)

    def forward(self, x):
        return super().forward(x) + self.table


Positions().to("meta")(torch.ones(2, 4, device="meta"))
```

## Use instead

```python
class Positions(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("table", torch.arange(4.0), persistent=False)

    def forward(self, x):
        return super().forward(x) + self.table


Positions().to("meta")(torch.ones(2, 4, device="meta"))
```

## Fix safety

Unsafe: a buffer with `persistent=False` leaves `state_dict()` as it was, but follows `.half()`.

## Known misses

- Attributes that any code assigns again, since that may move them.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import (
    Journal,
    Load,
    Store,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import queries
from torchlint.knowledge.errors import MIXED_DEVICES
from torchlint.rules.buffers import register_as_buffer
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import devices, programs
from torchlint.rules.placement.devices import DeviceMismatch, Mismatches, may_be_moved_by_hand
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.rule import rule


@rule(
    "TL702",
    "attribute-left-on-cpu",
    __doc__,
    fix="unsafe",
    errors=(MIXED_DEVICES,),
    records=programs.devices,
)
def check(context: Context) -> Iterator[Finding]:
    for store, mismatch in kept_as_attributes(context.journal):
        if not _is_replaced(context, store):
            use = mismatch.mixture.place
            yield Finding(
                store.place.node,
                f"`{store.name}` is a plain tensor, which stays on the CPU when the model moves, "
                f"so {quote_use(context, mismatch.mixture)} ({context.line(use)}) will raise on a "
                "GPU; use register_buffer(..., persistent=False)",
                [(use, "combined here with a tensor on the model's device")],
                register_as_buffer(context, store),
                programs.unless_moved(context, store.place),
                unless=programs.done_to(programs.BUILDS_ON_DEVICE, store.place),
                runs=devices.Mismatches(context.journal).runs_on_gpu(mismatch),
            )


def _is_replaced(context: Context, store: Store) -> bool:
    return may_be_moved_by_hand(store) or bool(
        context.surroundings.files_with_attribute(store.name, "store")
    )


def kept_as_attributes(journal: Journal) -> Iterator[tuple[Store, DeviceMismatch]]:
    mismatches = Mismatches(journal)
    kept = [
        mismatch
        for mismatch in mismatches
        if mismatch.made.in_constructor and _is_in_module(mismatch.mixture.place)
    ]
    first_loads = _first_loads(journal) if kept else {}
    for mismatch in kept:
        loads = first_loads.get(mismatch.made, {})
        stores = [store for store, load in loads.items() if load.time < mismatch.mixture.place.time]
        if (
            stores
            and mismatches.follows_model(mismatch.mixture)
            and mismatches.is_reached(mismatch)
        ):
            for store in stores:
                del loads[store]
                yield store, mismatch


def _is_in_module(use: Place) -> bool:
    """Whether `forward` or another method of a module, such as `training_step`, is running."""
    return any(place.receiver and queries.is_module(place.receiver) for place in use.stack())


def _first_loads(journal: Journal) -> dict[Place | None, dict[Store, Load]]:
    """The plain attributes that are read, by what gave their tensors a device."""
    first: dict[Store, Load] = {}
    for load in journal.all(Load):
        # The latest store may be in a branch, as one that makes the tensor a parameter often is.
        latest = load.store
        for store in (latest, latest.earlier) if latest and not latest.is_registered else ():
            if store and store.place.in_project:
                first.setdefault(store, load)
    found: defaultdict[Place | None, dict[Store, Load]] = defaultdict(dict)
    for store, load in first.items():
        for tensor in queries.tensors(store.value):
            found[queries.placement_of(tensor).device_from][store] = load
    return found
