"""Noting where an operator gets tensors that may be on different devices, or of other dtypes."""

from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Choice, Tensor, Value
from torchlint.analysis.semantics.placements import either, of, stands_apart
from torchlint.knowledge.names import MOVES
from torchlint.knowledge.operators import Typing
from torchlint.knowledge.placement import CONCATENATIONS

Tensors = list[tuple[Guard, Tensor]]


def note(
    m: Machine,
    name: str,
    typing: Typing,
    arguments: dict[str, Value],
    operands: dict[str, Tensors],
    place: Place,
) -> None:
    if not _any_stands_apart(operands):
        return
    together = [
        item
        for key in typing.same_device
        if key in operands and not _is_moved_sometimes(m, arguments[key], operands[key])
        for item in operands[key]
    ]
    note_devices(m, name, together, together, place)
    if typing.same_dtype and not (m.region.autocast and m.region.autocast.dtype):
        alike = [item for key in typing.same_dtype for item in operands.get(key, ())]
        _note_dtypes(m, name, alike, place)


def _any_stands_apart(operands: dict[str, Tensors]) -> bool:
    for tensors in operands.values():
        for _, tensor in tensors:
            if stands_apart(tensor):
                return True
    return False


def _is_moved_sometimes(m: Machine, value: Value, tensors: Tensors) -> bool:
    """Whether a move is like `if use_gpu: x = x.cuda()`, whose test the model's may lack."""
    if type(value) is not Choice or not any(of(tensor).is_left_behind for _, tensor in tensors):
        return False
    others = [tensor for _, tensor in tensors if not of(tensor).is_left_behind]
    if others and all(map(_comes_from_weights, others)):
        return False
    return not either(m.logic, tensors).is_left_behind


def _comes_from_weights(tensor: Tensor) -> bool:
    is_moved = tensor.storage.made_by in MOVES
    return of(tensor).device == "model" and tensor.history.node is not None and not is_moved


def note_devices(m: Machine, name: str, tensors: Tensors, others: Tensors, place: Place) -> None:
    for guard, tensor in tensors:
        own = of(tensor)
        is_on_cpu = own.device in ("default", "cpu") and own.has_axes
        if is_on_cpu and (not own.is_empty or name in CONCATENATIONS):
            for present, other in others:
                if of(other).device not in ("", "default", "cpu"):
                    both = m.logic.all_of(m.path, guard, present, own.device_if)
                    if m.logic.overlap(both, of(other).device_if):
                        m.journal.add(Mixture(place, both, m.clock, "device", name, own, other))


def _note_dtypes(m: Machine, name: str, tensors: Tensors, place: Place) -> None:
    for guard, tensor in tensors:
        if (own := of(tensor)).is_fixed_wide:
            for present, other in tensors:
                if not of(other).is_fixed_wide:
                    both = m.logic.all_of(m.path, guard, present)
                    m.journal.add(Mixture(place, both, m.clock, "dtype", name, own, other))
