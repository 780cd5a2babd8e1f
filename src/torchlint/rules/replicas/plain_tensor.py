"""`forward` computes with a tensor attribute that is neither a parameter nor a buffer.

DataParallel copies only parameters and buffers to each GPU, so a plain tensor stays where it was
made. A report is
[held back](../configuration.md#findings-that-are-held-back) unless a program is seen to wrap
the module in DataParallel.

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
from dataclasses import replace
from itertools import starmap

from torchlint.analysis.model.events import (
    Journal,
    Load,
    Operation,
    frame_of,
    place_of,
)
from torchlint.analysis.model.values import Const, Instance, Sequence, Tensor
from torchlint.core.diagnostics import Fact
from torchlint.knowledge import names
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.buffers import register_as_buffer
from torchlint.rules.context import Context, Finding
from torchlint.rules.facts import about
from torchlint.rules.replicas.replication import (
    Kept,
    kept_for_forward,
    may_be_replicated,
    wrapped_modules,
)
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule

_WRAPPED = "wrapped"
_TRANSFERS = names.MOVES | {"type_as", "copy_", "expand_as", "view_as"}


def _wrapped(context: Context) -> Iterator[Fact]:
    """The attributes of each wrapped model, by whether they hold a constant such as None."""
    yield from replicated(context)
    for model in wrapped_modules(context.journal):
        held = {str(name): type(value) is Const for name, value in model.attributes.items()}
        if model.cls:
            yield about(_WRAPPED, model.cls, *starmap(_trait, held.items()))


def _trait(attribute: str, is_constant: bool) -> str:
    return f"{attribute} is {'a' if is_constant else 'no'} constant"


@rule(
    "TL305",
    "plain-tensor-attribute",
    __doc__,
    fix="unsafe",
    errors=(OTHER_DEVICE,),
    records=_wrapped,
)
def check(context: Context) -> Iterator[Finding]:
    for kept, use in plain_tensors(context.journal):
        store = kept.store
        finding = Finding(
            store.place.node,
            f"`{store.name}` is a plain tensor, which DataParallel does not copy to each GPU, so "
            f"{context.line(use.place)} raises under DataParallel on several GPUs; use "
            "register_buffer(..., persistent=False)",
            [(use.place, "mixed with the replica's tensors")],
            register_as_buffer(context, store),
        )
        finding = under_data_parallel(context, finding, store.place, store.owner)
        if type(store.owner) is Instance and (cls := store.owner.cls):
            # It is harmless if the instances that are wrapped are all built without the tensor.
            yield replace(finding, unless=[about(_WRAPPED, cls, _trait(store.name, True))])
            yield replace(finding, needs=[about(_WRAPPED, cls, _trait(store.name, False))])
        else:
            yield finding


def plain_tensors(journal: Journal) -> Iterator[tuple[Kept, Operation]]:
    """Tensors that are neither parameter nor buffer, each with where it meets a replica's."""
    for kept in kept_for_forward(journal):
        tensor, store = kept.value, kept.store
        if type(tensor) is not Tensor or tensor.storage.role or tensor.history.node:
            continue
        if store.place.in_constructor and not store.is_registered:
            use = _mixed_use(journal, kept.load, tensor)
            if use and not _may_be_scalar(journal, tensor):
                if may_be_replicated(journal, store.owner):
                    yield kept, use


def _mixed_use(journal: Journal, load: Load, tensor: Tensor) -> Operation | None:
    for operation in journal.by(Operation, frame_of).get(load.place.frame, ()):
        if operation.time >= load.time and operation.name not in _TRANSFERS:
            others = [
                other
                for other in operation.operands
                if other.storage is not tensor.storage and _is_on_replica(other, load)
            ]
            if others and any(other.storage is tensor.storage for other in operation.operands):
                return operation
    return None


def _is_on_replica(tensor: Tensor, load: Load) -> bool:
    history = tensor.history
    is_argument = tensor.storage.time == 0 and any(
        getattr(value, "tensor", None) is tensor
        for value in load.place.frame.scope.variables.values()
    )
    return bool(
        history.needs_grad
        or tensor.storage.role
        or is_argument
        or (history.is_uncertain and tensor.storage.is_tensor)
    )


def _may_be_scalar(journal: Journal, tensor: Tensor) -> bool:
    """Follow the operations that made a tensor back to one that gives it dimensions."""
    for _ in range(8):
        made = tensor.storage.place
        maker = next(iter(journal.by(Operation, place_of).get(made, ())), None) if made else None
        if maker is None:
            return tensor.storage.made_by not in ("FloatTensor", "LongTensor", "Tensor")
        if maker.name in ("tensor", "sum", "mean", "norm", "max", "min"):
            return type(maker.arguments.get("data")) is not Sequence
        if not maker.operands:
            return False
        tensor = maker.operands[0]
    return True
