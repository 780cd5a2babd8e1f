"""A batch, a tensor or a model on the CPU meets a model or a tensor that has been moved.

A `DataLoader` gives its batches on the CPU, as a tokenizer does with `return_tensors="pt"`, and
moving the model does not move its inputs or the targets of its loss. With
`device = "cuda" if available else "cpu"` it shows only on a GPU.

A report is [held back](../configuration.md#findings-that-are-held-back) if a test makes the tensor,
or if the tensor outlives the function that makes it and no program is seen to run into the error.

## Error

```text
on the expected device
```

That is the meta device's wording. On a GPU it is "Expected all tensors to be on the same device".

## Example

```python
from torch.utils.data import DataLoader, TensorDataset

model = nn.Linear(4, 1).to("meta")
for x, y in DataLoader(TensorDataset(torch.ones(8, 4), torch.ones(8, 1)), 2):
    error = model(x.to("meta")) - y
```

## Use instead

```python
from torch.utils.data import DataLoader, TensorDataset

model = nn.Linear(4, 1).to("meta")
for x, y in DataLoader(TensorDataset(torch.ones(8, 4), torch.ones(8, 1)), 2):
    error = model(x.to("meta")) - y.to("meta")
```

## Fix safety

There is no fix.

## Known misses

- Models that are moved out of sight, and loaders that are made out of sight. A model that is built
  out of sight counts only for batches, and only if another call gives it a moved tensor.
- Datasets whose code mentions a device. One that is out of sight counts only if its loader has
  workers or pins memory, or if some code moves a part of its batches.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from torchlint.analysis.model.events import Journal, Store
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Unknown
from torchlint.analysis.query import callees, queries
from torchlint.ir import nodes
from torchlint.knowledge.errors import MIXED_DEVICES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import devices, programs
from torchlint.rules.placement.batches import Batches
from torchlint.rules.placement.devices import (
    DeviceMismatch,
    Mismatches,
    is_brought_back,
    is_loader,
    may_be_moved_by_hand,
)
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.placement.unmoved_models import unmoved_models
from torchlint.rules.rule import rule


@rule("TL703", "data-not-moved", __doc__, errors=(MIXED_DEVICES,))
def check(context: Context) -> Iterator[Finding]:
    yield from _tensors(context)
    for model, use, move in unmoved_models(context.journal):
        yield Finding(
            use.node,
            f"{context.quote(use)} runs a model that is still on the CPU "
            f"({context.line(model.made)}) on what {context.line(move)} moved to a device, so it "
            "will raise on a GPU; move the model to the same device",
            [(model.made, "built on the CPU"), (move, "moved here"), (use, "combined here")],
            hold=programs.under_default_device(context) or programs.unless_certain(move, use),
            unless=programs.done_to(programs.BUILDS_ON_DEVICE, model.made),
        )


def _tensors(context: Context) -> Iterator[Finding]:
    for mismatch, move in passed_to_moved(context.journal):
        made, meeting = mismatch.made, mismatch.mixture.place
        is_batch = devices.is_loader(made)
        use = meeting.beside(made) if is_brought_back(made) else _outside_models(meeting)
        shown = use if is_batch or is_brought_back(made) or not made.in_project else made
        if shown.in_project:
            subject = "a batch of " * is_batch + context.quote(made)
            where, there = (f" ({context.line(p)})" * (p is not shown) for p in (made, use))
            yield Finding(
                shown.node,
                f"{subject}{where} is on the CPU when {quote_use(context, mismatch.mixture, use)}"
                f"{there} combines it with what {context.line(move)} moved to a device, so it will "
                "raise on a GPU; move it to the same device first",
                [(made, "on the CPU"), (move, "moved here"), (meeting, "combined here")],
                hold=programs.under_default_device(context)
                or programs.unless_certain(use if is_batch else made, meeting),
                runs=mismatch.mixture.guard,
            )


def _outside_models(meeting: Place) -> Place:
    """The call by which a tensor gets into the model in whose code it meets another."""
    *callers, use = (place for place in meeting.stack() if not place.in_forward)
    while use.receiver and queries.is_module(use.receiver) and callers:
        if type(callers[-1].node) is not nodes.Call:
            break
        use = callers.pop()
    return use


def _is_placeholder(journal: Journal, mismatch: DeviceMismatch) -> bool:
    """Whether another method, which a caller out of sight may run first, replaces the tensor."""
    made, use = mismatch.made, mismatch.mixture
    return not use.place.in_script and any(
        store.place.in_constructor
        and any(queries.placement_of(t).device_from is made for t in queries.tensors(store.value))
        and may_be_moved_by_hand(store)
        for store in journal.during(Store, made.time, use.time)
    )


def _given_to_unseen_models(journal: Journal) -> Iterator[DeviceMismatch]:
    """A model might move its own input, but not one for which another call moves it."""
    inputs = defaultdict(list)
    for call in callees.calls_of_any(journal, Unknown):
        network = call.callee.network if type(call.callee) is Unknown else None
        if network and network.weights and call.call.positional:
            if tensor := queries.tensor_of(call.call.positional[0]):
                inputs[network.weights].append((call, queries.placement_of(tensor)))
    for weights, given in inputs.items():
        if any(own.device in ("accelerator", "chosen") for _, own in given):
            for call, own in given:
                if own.device == "default" and own.device_from and is_loader(own.device_from):
                    use = Mixture(
                        call.place, call.guard, call.time, "device", "Module", own, weights
                    )
                    yield DeviceMismatch(own.device_from, use)


def passed_to_moved(journal: Journal) -> Iterator[tuple[DeviceMismatch, Place]]:
    """Data that meets a model or a tensor after the program has moved that, with the move."""
    mismatches, batches = Mismatches(journal), Batches(journal)
    for mismatch in chain(mismatches, _given_to_unseen_models(journal)):
        made, use = mismatch.made, mismatch.mixture
        is_kept = made.in_constructor and made.receiver and queries.is_module(made.receiver)
        if (made.in_forward and not is_brought_back(made)) or is_kept:
            continue
        move = mismatches.moves.off_cpu(queries.placement_of(use.other), use)
        if not move or mismatches.is_models_own(mismatch) or mismatches.is_scattered(use):
            continue
        if made.in_constructor and _is_placeholder(journal, mismatch):
            continue
        if not is_loader(made) or batches.are_on_cpu(made.result, use):
            if mismatches.is_reached(mismatch):
                yield mismatch, move
