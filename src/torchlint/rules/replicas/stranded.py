"""Tensors and devices that a module keeps, and that do not follow it to another GPU."""

from collections.abc import Iterator

from torchlint.analysis.model.events import (
    Invocation,
    Journal,
    Load,
    Operation,
    frame_of,
    place_of,
)
from torchlint.analysis.model.values import Const, Sequence, Tensor, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.knowledge import names
from torchlint.rules.replicas.replication import (
    Kept,
    kept_for_forward,
    may_be_replicated,
)

_TRANSFERS = names.MOVES | {"type_as", "copy_", "expand_as", "view_as"}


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


def saved_devices(journal: Journal) -> Iterator[Kept]:
    """The kept devices that name one GPU, and that forward passes to something."""
    for kept in kept_for_forward(journal):
        if _names_one_gpu(kept.value) and _is_passed(journal, kept.load):
            if may_be_replicated(journal, kept.store.owner):
                yield kept


def _is_passed(journal: Journal, load: Load) -> bool:
    return any(
        node is load.place.node
        for kind in (Operation, Invocation)
        for call in journal.by(kind, frame_of).get(load.place.frame, ())
        for node, _ in (call.place.inputs or [])[1:]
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
