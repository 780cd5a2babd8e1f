"""The dtype and the device that an operator's result gets."""

from collections.abc import Iterable
from functools import reduce

from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import (
    INTEGERS,
    MODELS,
    MODES,
    WIDE,
    Autocast,
    Device,
    Dtype,
    Placement,
    Unseen,
    always,
    covers,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Const,
    External,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.knowledge import placement as facts
from torchlint.knowledge.operators import Form, Typing

Operands = dict[str, list[tuple[Guard, Tensor]]]
_AXES = {"some": True, "none": False}


def of(tensor: Tensor) -> Placement:
    placement = tensor.placement
    if tensor.storage.role and (placement is None or placement.device != "model"):
        placement = tensor.placement = _held(placement, tensor.storage.role)
    elif placement is None:
        placement = tensor.placement = unknown()
    return placement


def unknown() -> Placement:
    return Placement(always(Unseen()))


def of_unknown(value: Unknown) -> Placement | None:
    """An entry's arguments, and their parts, are where the caller has put its data."""
    while not value.is_input and type(value.parent) is Unknown:
        value = value.parent
    return Placement(always(Unseen()), "input") if value.is_input else None


def beside(source: Tensor) -> Placement | None:
    """For what unseen code makes of a tensor. It may move one that is on the CPU, but no other."""
    device = of(source).device
    return None if device in ("", "default", "cpu") else Placement(always(Unseen()), device)


def _held(own: Placement | None, role: str) -> Placement:
    """A module moves its parameters and buffers, and casts those that hold floats."""
    if own is None:
        return MODELS
    dtype = own.dtypes[0]
    stays = dtype in INTEGERS or (role == "buffer" and type(dtype) is Unseen)
    return Placement(own.dtypes if stays else MODELS.dtypes, "model", own.has_axes)


def join(first: Placement, second: Placement) -> Placement:
    """What holds for a tensor that may be either."""
    if first == second:
        return first
    either = Unseen(is_cast=first.is_cast or second.is_cast)
    dtypes = tuple(first.dtype(m) if first.dtype(m) == second.dtype(m) else either for m in MODES)
    devices = {first.device, second.device}
    device = "input" if devices == {"input", "model"} else first.device if len(devices) == 1 else ""
    return Placement(
        dtypes,
        device,
        first.has_axes if first.has_axes == second.has_axes else None,
        first.dtype_from if dtypes[0] is not either else None,
        first.device_from if device == first.device else None,
    )


def of_value(value: Value | None) -> Placement | None:
    """The placement of a value that is a tensor, or has been used as one."""
    options = [option for _, option in options_of(value or NONE)]
    tensors = [option.tensor if type(option) is Unknown else option for option in options]
    found = [of(tensor) for tensor in tensors if type(tensor) is Tensor]
    return reduce(join, found) if found else None


def result(
    m: Machine, name: str, form: Form, arguments: dict[str, Value], operands: Operands, place: Place
) -> Placement:
    typing = form.typing
    given = {key: _each(arguments[key], tensors) for key, tensors in operands.items()}
    if typing.same_dtype and not m.region.autocast:
        _note_weights([one for key in typing.same_dtype for one in given.get(key, ())])
    followed = [one for key in typing.follows for one in given.get(key, ())]
    widest = reduce(promoted, followed) if followed else None
    dtypes, dtype_from = (widest.dtypes, widest.dtype_from) if widest else (always(Unseen()), None)
    if name in facts.TYPED_BY_VALUES and not (widest and _is_tensor(arguments.get("data"))):
        return of_values(name, arguments, place)
    if dtypes[0] in INTEGERS and (number := _with_numbers(form, arguments, dtypes[0])):
        dtypes, dtype_from = always(number), dtype_from and place
    if typing.dtypes != ("promoted",) * len(MODES):
        rules, autocast = _rules(typing, m.region.autocast), m.region.autocast
        dtypes = tuple(
            dtype if rule == "promoted" else rule or Unseen()
            for rule, dtype in zip(rules, dtypes, strict=True)
        )
        if rules[0] != "promoted":
            dtype_from = (autocast and autocast.place) if operands else place
    together = [one for key in typing.same_device for one in given.get(key, ())]
    if form.operands:
        leader = max(together, key=_pull, default=None)
        device, device_from = (leader.device, leader.device_from) if leader else ("", None)
    else:
        device, device_from = "default", place
    has_axes = _AXES.get(typing.axes)
    if typing.axes == "same":
        known = {one.has_axes for each in given.values() for one in each}
        has_axes = True if True in known else False if known == {False} else None
    elif "size" in arguments:
        has_axes = _has_axes(arguments["size"])
    placement = Placement(dtypes, device, has_axes, dtype_from, device_from)
    return requested(placement, arguments, place)


def _rules(typing: Typing, autocast: Autocast | None) -> tuple[str, ...]:
    """Inside the code's own autocast, the caller's makes no difference."""
    if autocast is None:
        return typing.dtypes
    rules = set(typing.dtypes if autocast.mode is None else [typing.dtypes[autocast.mode]])
    if rules == {"promoted", "autocast"} and len(set(typing.dtypes[1:])) == 1:
        rules = {"autocast"}
    rule = rules.pop() if len(rules) == 1 else ""
    return (autocast.dtype if rule == "autocast" else rule,) * len(MODES)


def _each(value: Value, tensors: list[tuple[Guard, Tensor]]) -> list[Placement]:
    """One placement for each tensor of a sequence, and one for all alternatives."""
    found = [of(tensor) for _, tensor in tensors]
    return [reduce(join, found)] if found and type(value) is Choice else found


def _is_tensor(value: Value | None) -> bool:
    tensor = value.tensor if type(value) is Unknown else value
    return type(tensor) is Tensor and tensor.storage.is_tensor


def _note_weights(equal: list[Placement]) -> None:
    if any(one.dtype() == "model" for one in equal):
        for one in equal:
            if type(dtype := one.dtypes[0]) is Unseen:
                dtype.is_models = True


def _pull(placement: Placement) -> int:
    """Of operands that must be on one device, the one that pulls most says which it is."""
    if placement.device in ("default", "cpu"):
        return 2 if placement.has_axes else 0
    return {"": 1, "model": 4}.get(placement.device, 3)


def promoted(first: Placement, second: Placement) -> Placement:
    """The operand whose dtype the result has, or a placement that says only what that dtype is."""
    if first.dtypes == second.dtypes:
        return first if first.has_axes else second
    unseen = Unseen(is_cast=first.is_cast or second.is_cast)
    dtypes = tuple(
        _winner(first, second, mode) or _winner(second, first, mode) or unseen for mode in MODES
    )
    is_first = dtypes[0] == first.dtype() or (dtypes[0] == "wide" and first.dtype() in WIDE)
    source = None if dtypes[0] is unseen else (first if is_first else second).dtype_from
    return Placement(dtypes, "", first.has_axes or second.has_axes, source)


def _winner(one: Placement, other: Placement, mode: int) -> Dtype | None:
    own, others = one.dtype(mode), other.dtype(mode)
    if own == others or (others in INTEGERS and covers(own, others)):
        return own
    if one.has_axes and other.has_axes is False:
        return None if own in INTEGERS and others not in INTEGERS else own
    if own in INTEGERS or not (one.has_axes or other.has_axes is False or type(own) is Unseen):
        return None
    if covers(own, others):
        return own
    return "wide" if own in WIDE and others != "float64" else None


def _with_numbers(form: Form, arguments: dict[str, Value], dtype: Dtype) -> Dtype | None:
    """What integers turn into, by a division or beside a Python number."""
    if form.typing.gives_float and "rounding_mode" not in arguments:
        return "default"
    numbers = [
        arguments[key] for key in form.scalars if key in form.typing.follows if key in arguments
    ]
    found = _dtype_of_numbers(value for value in numbers if of_value(value) is None)
    return None if found == "bool" or (found == "int64" and dtype != "bool") else found


def _dtype_of_numbers(values: Iterable[Value]) -> Dtype:
    options = [option for value in values for _, option in options_of(value)]
    kinds = {type(option.value) if type(option) is Const else None for option in options}
    if float in kinds:
        return "default"
    return "bool" if kinds <= {bool} else "int64" if kinds <= {bool, int} else Unseen()


def of_values(name: str, arguments: dict[str, Value], place: Place) -> Placement:
    """For a factory whose dtype is that of the numbers or the array that it is given."""
    values = [arguments[key] for key in facts.TYPED_BY_VALUES[name] if key in arguments]
    has_axes = _has_axes(arguments["size"]) if "size" in arguments else True
    if "data" in arguments:
        data = arguments["data"]
        is_number = type(data) is Const or (type(data) is Unknown and data.kind == "number")
        has_axes = False if is_number else True if type(data) is Sequence else None
    while any(type(value) is Sequence for value in values):
        nested = [v.items if type(v) is Sequence else options_of(v) for v in values]
        values = [item for items in nested for _, item in items]
    dtype = _dtype_of_numbers(values) if values else Unseen()
    # A tensor that is copied stays where it is.
    is_copy = "data" in arguments and has_axes is None
    made = Placement(always(dtype), "" if is_copy else "default", has_axes, place, place)
    return requested(made, arguments, place)


def _has_axes(size: Value) -> bool | None:
    if type(size) is Sequence and len(size.items) == 1:
        size = size.items[0][1]
    if type(size) is not Sequence or size.items:
        return True
    return False if size.exact else None


def requested(placement: Placement, arguments: dict[str, Value], place: Place) -> Placement:
    if "**" in arguments:
        return unknown()
    if (dtype := arguments.get("dtype", NONE)) is not NONE:
        placement = _cast(placement, dtype, place)
    if (device := arguments.get("device", NONE)) is not NONE:
        placement = _moved(placement, device, place)
    return placement


def with_axes(base: Tensor, has_axes: bool | None) -> Placement:
    placement = of(base)
    return placement if placement.has_axes is has_axes else placement._replace(has_axes=has_axes)


def rearranged(form: Form, base: Tensor, arguments: dict[str, Value]) -> Placement:
    """The result of a view, or of what may be one."""
    size = arguments.get("size")
    is_reinterpreted = type(size) is Sequence and any(is_dtype(item) for _, item in size.items)
    if is_reinterpreted or "dtype" in arguments or form.typing.dtypes[0] != "promoted":
        return of(base)._replace(dtypes=always(Unseen()), has_axes=None, dtype_from=None)
    if form.typing.axes == "same":
        return of(base) if of(base).has_axes else with_axes(base, None)
    return with_axes(base, _AXES.get(form.typing.axes))


def converted(
    name: str, form: Form, base: Tensor, arguments: dict[str, Value], place: Place
) -> Placement:
    """The result of `to`, `float`, `cuda` and the like."""
    placement = of(base)
    if name in facts.DEVICE_METHODS:
        return _moved(placement, Const(name), place)
    if (literal := form.typing.dtypes[0]) not in ("promoted", ""):
        return placement._replace(dtypes=always(literal), dtype_from=place)
    if name == "type":  # a legacy tensor type names a device too
        legacy = not is_dtype(arguments.get("dtype", NONE))
        placement = _moved(placement, Unknown(), place) if legacy else placement
    rest = arguments.get("arguments")
    targets = [value for _, value in rest.items] if type(rest) is Sequence else []
    if name == "type_as":
        targets = [arguments.get("other", Unknown())]
    for position, target in enumerate(targets[:2]):
        if not is_dtype(target) and not position:
            placement = _moved(placement, target, place)
        is_paired = not position and (len(targets) > 1 or "dtype" in arguments)
        if not is_device(target) and not is_paired:
            placement = _cast(placement, target, place)
    return requested(placement, arguments, place)


def is_dtype(value: Value) -> bool:
    return all(
        (type(option) is External and option.name in facts.DTYPES)
        or (type(option) is Unknown and option.kind == "dtype")
        for _, option in options_of(value)
    )


def is_device(value: Value) -> bool:
    return all(
        type(option) is Const
        or (type(option) is Unknown and option.kind in ("device", "text", "number"))
        or (type(option) is Unknown and option.origin == "torch.device")
        for _, option in options_of(value)
    )


def _lender(value: Value, kind: str) -> Placement | None:
    """The placement of `x`, for `x` itself or for `x.dtype` or `x.device`."""
    if type(value) is Unknown and value.kind == kind:
        return of_value(value.parent) if value.parent else MODELS
    return of_value(value) if _is_tensor(value) else None


def _cast(placement: Placement, target: Value, place: Place) -> Placement:
    if type(target) is Choice:
        return reduce(join, (_cast(placement, option, place) for _, option in target.options))
    if type(target) is External and target.name in facts.DTYPES:
        return placement._replace(dtypes=always(facts.DTYPES[target.name]), dtype_from=place)
    lender = _lender(target, "dtype")
    if lender and lender.dtypes != MODELS.dtypes:
        return placement._replace(dtypes=lender.dtypes, dtype_from=lender.dtype_from)
    dtype = Unseen(is_cast=True, is_models=lender is not None)
    return placement._replace(dtypes=always(dtype), dtype_from=place)


def _moved(placement: Placement, target: Value, place: Place) -> Placement:
    lender = _lender(target, "device")
    if lender and lender.device == "default":
        return placement._replace(device="default", device_from=lender.device_from)
    device = lender.device or "chosen" if lender else device_named(target)
    return placement._replace(device=device, device_from=place)


def device_named(value: Value) -> Device:
    """It is an accelerator if any alternative is."""
    devices = {_device_named(option) for _, option in options_of(value)}
    return "accelerator" if "accelerator" in devices else "cpu" if devices == {"cpu"} else "chosen"


def _device_named(value: Value) -> Device:
    if type(value) is Unknown and value.origin == "torch.device" and value.call:
        return device_named(value.call.get(0, "type") or Unknown())
    if type(value) is Const and value.value is not None:
        return "cpu" if str(value.value).startswith("cpu") else "accelerator"
    return "chosen"
