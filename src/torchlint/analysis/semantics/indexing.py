"""Index a tensor: basic indices give views, and tensors or lists as indices give copies."""

from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Condition,
    Const,
    History,
    Sequence,
    Slice,
    Tensor,
    Value,
    is_constant,
)
from torchlint.analysis.semantics import autograd, mixtures, placements
from torchlint.analysis.semantics.conditions import kind_of
from torchlint.analysis.semantics.operations import write_all


def _parts(key: Value) -> list[Value]:
    return (
        [part for _, part in key.items] if type(key) is Sequence and key.kind == "tuple" else [key]
    )


def _is_basic(part: Value) -> bool:
    # A comparison of unknown values may be a mask.
    return isinstance(part, Slice | Const) or (
        type(part) is not Condition and kind_of(part) in ("number", "slice")
    )


def _save_indices(m: Machine, history: History, parts: list[Value]) -> None:
    for part in parts:
        if history.node and (index := autograd.known_tensor(part)):
            history.node.single_use = True
            autograd.save(m, history.node, index, TRUE, "index")


def get(m: Machine, tensor: Tensor, key: Value, place: Place) -> Tensor:
    parts = _parts(key)
    if len(parts) > 1:
        placements.note_not_number(tensor)
    result = _select(m, tensor, key, parts, place)
    mixtures.note_devices(m, "indexing", [(TRUE, tensor)], _indices(parts), place)
    keeps_axis = any(type(part) is Slice or part is NONE for part in parts)
    result.placement = placements.with_axes(tensor, keeps_axis or bool(_indices(parts)) or None)
    return result


def _indices(parts: list[Value]) -> autograd.Tensors:
    """The tensors among them that have axes, as a mask does. Any other counts as a number."""
    found = [tensor for part in parts if (tensor := autograd.known_tensor(part))]
    return [(TRUE, tensor) for tensor in found if _has_axes(tensor)]


def _has_axes(index: Tensor) -> bool:
    placement = placements.of(index)
    return placement.dtype() == "bool" if placement.has_axes is None else placement.has_axes


def _select(m: Machine, tensor: Tensor, key: Value, parts: list[Value], place: Place) -> Tensor:
    if all(map(_is_basic, parts)):
        is_block = len(parts) == 1 and not (
            type(key) is Slice and type(key.bounds[2]) is Const and key.bounds[2].value
        )
        adds_axes = all(is_constant(part, None) or _is_whole(part) for part in parts)
        view = autograd.view(
            m, tensor, "indexing", place, tensor.is_contiguous and (is_block or adds_axes)
        )
        if tensor.is_contiguous and len(parts) == 2 and _is_whole(parts[0]):
            # `x[..., a:b]` and `x[:, i]` leave rows. Whether `x[:, a:b]` does depends on the rank.
            view.is_matrix = type(parts[0]) is not Slice or type(parts[1]) is not Slice
            view.features = tensor.features
        return view
    if not any(autograd.known_tensor(part) or type(part) is Sequence for part in parts):
        return autograd.copy_or_alias(m, tensor, "indexing", place)
    history = autograd.record(m, "indexing", place, [(TRUE, tensor)], single_use=True)
    _save_indices(m, history, parts)
    result = autograd.fresh(m, "indexing", place, history)
    result.storage.is_tensor = tensor.storage.is_tensor
    return result


def _is_whole(part: Value) -> bool:
    if type(part) is Slice:
        return all(is_constant(bound, None) for bound in part.bounds)
    return kind_of(part) == "slice"


def put(m: Machine, tensor: Tensor, key: Value, value: Value, place: Place) -> None:
    history = autograd.record(
        m, "item assignment", place, [(TRUE, tensor), *autograd.tensors_in(m, value)], False
    )
    _save_indices(m, history, _parts(key))
    # Unlike a read, an assignment moves its indices to the tensor's device.
    write_all(m, tensor, TRUE, "item assignment", place, history)
