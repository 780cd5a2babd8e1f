"""What `to`, `half`, `dtype=`, `device=` and the like make of a dtype and a device."""

from functools import reduce

from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.placement import (
    MODELS,
    Device,
    Placement,
    UnknownDtype,
    always,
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
from torchlint.analysis.semantics.placements import is_tensor, join, of, of_value, unknown
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts
from torchlint.knowledge.operators import Form


def converted(
    name: str, form: Form, base: Tensor, arguments: dict[str, Value], place: Place
) -> Placement:
    """The result of `to`, `float`, `cuda` and the like."""
    placement = of(base)
    if name in facts.DEVICE_METHODS:
        return _moved(placement, Const(name), place)
    if name != "type" and (literal := form.typing.dtypes[0]) not in ("promoted", ""):
        return placement._replace(dtypes=always(literal), dtype_from=place)
    if name == "type":  # a legacy tensor type names a device too
        if _names_cpu_type(given := arguments.get("dtype", NONE), place):
            placement = placement._replace(device="default", device_from=place, device_if=TRUE)
        elif not is_dtype(given):
            placement = placement._replace(device="", device_from=place)
    rest = arguments.get("arguments")
    targets = [value for _, value in rest.items] if type(rest) is Sequence else []
    if name == "type_as":
        targets = [arguments.get("other", Unknown())]
    if targets and not is_dtype(targets[0]) and (targets[1:] or "dtype" in arguments):
        placement = _moved(placement, targets.pop(0), place)
        if targets and type(targets[0]) is not Const:
            placement = _cast(placement, targets[0], place)
        return requested(placement, arguments, place)
    for target in targets[:1]:
        if is_device(target) or (not is_dtype(target) and placement_source(target, "device")):
            placement = _moved(placement, target, place)
        elif not is_dtype(target):  # it may be either
            placement = placement._replace(device="", device_from=place)
        if not is_device(target):
            placement = _cast(placement, target, place)
    return requested(placement, arguments, place)


def _names_cpu_type(value: Value, call: Place) -> bool:
    """Whether a call spells out a type like `torch.LongTensor`. A variable may be set to others."""
    is_spelt = any(
        type(node) is nodes.Attribute and given is value and node.name.endswith("Tensor")
        for node, given in call.inputs or ()
    )
    return is_spelt and type(value) is External and bool(facts.CPU_TYPE.fullmatch(value.name))


def requested(placement: Placement, arguments: dict[str, Value], place: Place) -> Placement:
    if "**" in arguments:
        return unknown()
    if (dtype := arguments.get("dtype")) and _is_given(dtype):
        placement = _cast(placement, dtype, place)
    if (device := arguments.get("device")) and _is_given(device):
        placement = _moved(placement, device, place)
    return placement


def _is_given(value: Value) -> bool:
    return type(value) is not Const or value.value is not None


def is_dtype(value: Value) -> bool:
    return all(
        (type(option) is External and option.name in facts.DTYPES)
        or (type(option) is Unknown and option.kind == "dtype")
        or _is_attribute(option, "dtype")
        for _, option in options_of(value)
    )


def is_device(value: Value) -> bool:
    return all(
        type(option) is Const
        or (type(option) is Unknown and option.kind in ("device", "text", "number"))
        or (type(option) is Unknown and option.origin == "torch.device")
        or (type(option) is Unknown and option.presets is not None)  # from the command line
        or _is_attribute(option, "device")
        for _, option in options_of(value)
    )


def _is_attribute(value: Value, name: str) -> bool:
    """Frameworks' modules and configurations have a `device` and a `dtype`, as tensors do."""
    if type(value) is not Unknown or value.parent is None:
        return False
    is_item = type(value.parent) is Unknown and value.parent.members.get(("item", name)) is value
    return is_item or value.name.lower() == name


def placement_source(value: Value, kind: str) -> Placement | None:
    """The placement of `x`, for `x` itself or for `x.dtype` or `x.device`."""
    if type(value) is Choice:
        sources = [
            found for _, option in value.options if (found := placement_source(option, kind))
        ]
        if len(sources) == len(value.options):
            return reduce(join, sources)
        return unknown() if sources else None
    if type(value) is Unknown and value.kind == kind:
        # Without a tensor it is a model's own attribute, or stands for several alternatives.
        return of_value(value.parent) if value.parent else MODELS if value.name else unknown()
    return of_value(value) if is_tensor(value) else None


def _cast(placement: Placement, target: Value, place: Place) -> Placement:
    if type(target) is Choice:
        return reduce(join, (_cast(placement, option, place) for _, option in target.options))
    if type(target) is External and target.name in facts.DTYPES:
        return placement._replace(dtypes=always(facts.DTYPES[target.name]), dtype_from=place)
    source = placement_source(target, "dtype")
    if source and source.dtypes != MODELS.dtypes:
        return placement._replace(dtypes=source.dtypes, dtype_from=source.dtype_from)
    dtype = UnknownDtype(is_cast=True, is_models=source is not None)
    return placement._replace(dtypes=always(dtype), dtype_from=place)


def _moved(placement: Placement, target: Value, place: Place) -> Placement:
    if not _is_given(target):
        return placement
    named = Placement((), device_named(target), device_if=off_cpu_if(target))
    source = placement_source(target, "device") or named
    if type(target) is Unknown and not (
        target.name or target.origin or is_device(target) or target.kind
    ):
        source = unknown()  # the analysis has lost track, so it may be another operand's device
    if source.device == "default":
        place = source.device_from or place
    return placement._replace(
        device=source.device,
        device_from=place,
        owner=source.owner or placement.owner,
        device_if=source.device_if,
    )


def off_cpu_if(device: Value) -> Guard:
    """The runs in which it may be a GPU, as `"cuda" if flag else "cpu"` is only in some."""
    if type(device) is Unknown and device.origin == "torch.device" and device.call:
        return off_cpu_if(device.call.get(0, "type") or Unknown())
    guards = [guard for guard, option in options_of(device) if _device_named(option) != "cpu"]
    return guards[0] if len(guards) == 1 else TRUE


def device_named(value: Value) -> Device:
    """The device that a value names: an accelerator if any alternative is."""
    devices = {_device_named(option) for _, option in options_of(value)}
    return "accelerator" if "accelerator" in devices else "cpu" if devices == {"cpu"} else "chosen"


def _device_named(value: Value) -> Device:
    if type(value) is Unknown and value.origin == "torch.device" and value.call:
        return device_named(value.call.get(0, "type") or Unknown())
    if type(value) is Const:  # None leaves a module where it was made
        return "cpu" if value.value is None or str(value.value).startswith("cpu") else "accelerator"
    return "chosen"
