"""Reading a tensor's dtype and device, and what is known of them where values meet."""

from functools import reduce

from torchlint.analysis.model.logic import TRUE, Guard, Logic
from torchlint.analysis.model.placement import (
    HALVES,
    INTEGERS,
    MODELS,
    MODES,
    Placement,
    UnknownDtype,
    always,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    External,
    Instance,
    Mapping,
    Storage,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.knowledge.placement import ATTRIBUTES_ON_CPU
from torchlint.knowledge.training import DATA_LOADER

ENCODING = "transformers.BatchEncoding"  # the origin of the tensors that a tokenizer gives
SAMPLE = "<sample>"  # a member of a loader


def of(tensor: Tensor) -> Placement:
    placement = tensor.placement
    if tensor.storage.role and (placement is None or placement.device != "model"):
        placement = tensor.placement = _held(placement, tensor.storage)
    elif placement is None:
        placement = tensor.placement = unknown()
    return placement


def unknown() -> Placement:
    return Placement(always(UnknownDtype()))


def of_unknown(value: Unknown) -> Placement | None:
    """An entry's arguments are where the caller has put them, and a loader's batches on the CPU."""
    is_untouched = not any(type(key) is tuple and _is_computed(key) for key in value.members)
    if value.name in ATTRIBUTES_ON_CPU and value.parent:
        return None
    keys: list[object] = []
    if encoding := _encoding(value if value.origin else value.parent):
        return Placement(always(UnknownDtype()), "default", True, None, encoding)
    while not value.is_input and type(whole := value.parent) is Unknown:
        if whole.origin == DATA_LOADER and whole.call and is_untouched and not value.name:
            batch = Placement(always(UnknownDtype()), "default", True, None, whole.call.place)
            if sample := _sample_of(whole, keys[::-1]):
                return batch._replace(dtypes=sample.dtypes, dtype_from=sample.dtype_from)
            return batch
        keys.append(next((key for key, part in whole.members.items() if part is value), None))
        is_moved = whole.network and whole.network.moves  # it may be a model
        if whole.tensor and whole.tensor.storage.place and not is_moved:
            return beside(whole.tensor)  # a part of a result
        value, is_untouched = whole, is_untouched and _is_untouched(whole)
    return Placement(always(UnknownDtype()), "input") if value.is_input else None


def _encoding(value: Value | None) -> Place | None:
    """The call of a tokenizer that gave a value, unless the value has been moved since."""
    if type(value) is not Unknown or value.origin != ENCODING or not value.call:
        return None
    return value.call.place


def forget_encoding(value: Unknown) -> None:
    """An encoding's `to` works in place, and so does an assignment to its items."""
    if value.origin == ENCODING:
        value.origin, value.tensor = "", None
        value.members.clear()


def _sample_of(loader: Unknown, keys: list[object]) -> Placement | None:
    """What the dataset is seen to put at these members of a batch."""
    sample = loader.members.get(SAMPLE)
    for key in keys:
        slots = sample.slots if type(sample) is Mapping else {}
        sample = slots.get(key[1]) if type(key) is tuple and key[0] == "item" else None
    return of(sample) if type(sample) is Tensor else None


def _is_untouched(batch: Unknown) -> bool:
    """Whether only fixed parts have been taken from it, so that nothing can have moved them."""
    is_moved = batch.tensor or (batch.network and batch.network.moves)
    return not is_moved and not any(map(_is_computed, batch.members))


def _is_computed(member: object) -> bool:
    return not (type(member) is tuple and len(member) > 1 and isinstance(member[1], int | str))


def beside(source: Tensor) -> Placement | None:
    """The placement of what unseen code makes of a tensor. It moves only one on the CPU."""
    own = of(source)
    if own.device in ("", "default", "cpu"):
        return None
    return Placement(always(UnknownDtype()), own.device, None, None, own.device_from, own.owner)


def _held(own: Placement | None, storage: Storage) -> Placement:
    """A module moves its parameters and buffers, and casts those that hold floats."""
    owner, dtypes = storage.owner, MODELS.dtypes
    dtype = own.dtypes[0] if own else "default"
    if own and (dtype in INTEGERS or (storage.role == "buffer" and type(dtype) is UnknownDtype)):
        dtypes = own.dtypes
    elif dtype in ("float32", "float64", *HALVES) or _has_own_dtype(owner):
        dtypes = always(UnknownDtype(is_cast=True))
    return Placement(dtypes, "model", own.has_axes if own else None, owner=owner)


def _has_own_dtype(layer: Value | None) -> bool:
    given = layer.arguments.get("dtype") if type(layer) is Instance else None
    return type(given) is External or (type(given) is Unknown and given.kind == "dtype")


def join(first: Placement, second: Placement) -> Placement:
    """What holds for a tensor that may be either."""
    if first == second:
        return first
    either = UnknownDtype(is_cast=first.is_cast or second.is_cast)
    dtypes = tuple(first.dtype(m) if first.dtype(m) == second.dtype(m) else either for m in MODES)
    devices = {first.device, second.device}
    device = "input" if devices == {"input", "model"} else first.device if len(devices) == 1 else ""
    return Placement(
        dtypes,
        device,
        first.has_axes if first.has_axes == second.has_axes else None,
        first.dtype_from if dtypes[0] is not either else None,
        first.device_from if device == first.device else None,
        first.owner or second.owner,
        first.device_if if first.device_if == second.device_if else TRUE,
    )


def either(logic: Logic, options: list[tuple[Guard, Tensor]]) -> Placement:
    """The placement of alternatives. An argument's default, made on the CPU, stays in sight."""
    joined = reduce(join, (of(tensor) for _, tensor in options))
    moved = [(guard, of(tensor)) for guard, tensor in options if of(tensor).device == "accelerator"]
    if moved and not joined.device and all(of(tensor).device != "cpu" for _, tensor in options):
        guard, first = moved[0]  # as after `if use_gpu: x = x.cuda()`
        where = logic.both(guard, first.device_if)
        return joined._replace(device=first.device, device_from=first.device_from, device_if=where)
    left = [(guard, of(tensor)) for guard, tensor in options if of(tensor).is_left_behind]
    if not left or any(of(t).device not in ("input", "default") for _, t in options):
        return joined
    guard, first = left[0]
    where = logic.both(guard, first.device_if)
    return first._replace(dtypes=joined.dtypes, dtype_from=joined.dtype_from, device_if=where)


def tensor_of(value: Value | None) -> Tensor | None:
    """The tensor that a value is, or that it has been used as."""
    return value.tensor if type(value) is Unknown else value if type(value) is Tensor else None


def of_value(value: Value | None) -> Placement | None:
    tensors = [tensor_of(option) for _, option in options_of(value or NONE)]
    found = [of(tensor) for tensor in tensors if tensor]
    return reduce(join, found) if found else None


def stands_apart(tensor: Tensor) -> bool:
    """Whether a tensor is on the CPU, or float32, whatever the model is."""
    placement = of(tensor)
    if placement.device in ("default", "cpu") and placement.has_axes:
        return True
    return placement.is_fixed_wide


def with_axes(base: Tensor, has_axes: bool | None) -> Placement:
    placement = of(base)
    if placement.has_axes is has_axes:
        return placement
    return Placement(placement.dtypes, placement.device, has_axes, *placement[3:])


def may_be_number(tensor: Tensor) -> bool:
    """Whether a value may be a number, as in `forward(self, height, width)`, with no device."""
    own = tensor.storage
    return all(one.number_like and not one.is_tensor for one in (own, *own.number_like))


def note_not_number(tensor: Tensor) -> None:
    tensor.storage.number_like = frozenset()


def arithmetic_on(operands: list[Tensor]) -> frozenset[Storage]:
    """The result's `number_like`. An operand without a device, such as a setting, says nothing."""
    placed = [one for one in operands if one.storage.is_tensor or of(one).device]
    if not all(map(may_be_number, placed)):
        return frozenset()
    return frozenset(source for one in placed for source in one.storage.number_like)


def is_tensor(value: Value | None) -> bool:
    tensor = tensor_of(value)
    return tensor is not None and tensor.storage.is_tensor
