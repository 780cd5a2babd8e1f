"""The dtype and the device that an operator's result gets."""

from collections.abc import Iterable, Iterator
from functools import reduce

from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import (
    INTEGERS,
    MODES,
    WIDE,
    Autocast,
    Dtype,
    Placement,
    UnknownDtype,
    always,
    covers,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Const,
    Sequence,
    Tensor,
    Unknown,
    Value,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics.casts import is_dtype, requested
from torchlint.analysis.semantics.placements import (
    either,
    is_tensor,
    may_be_number,
    of,
    of_value,
    with_axes,
)
from torchlint.knowledge import placement as facts
from torchlint.knowledge.operators import Form, Typing

Operands = dict[str, list[tuple[Guard, Tensor]]]
Given = dict[str, list[Placement]]
_NOWHERE = Placement(())
_PROMOTED = ("promoted",) * len(MODES)
_PULLS = {"": 1, "model": 6}
_DEEPEST_LIST = 4
_AXES = {"some": True, "none": False}


def result(
    m: Machine, name: str, form: Form, arguments: dict[str, Value], operands: Operands, place: Place
) -> Placement:
    typing, autocast, given = form.typing, m.region.autocast, {}
    for key, tensors in operands.items():
        given[key] = _each(m, arguments[key], tensors)
    if typing.same_dtype and not autocast:
        _note_weights(_among(given, typing.same_dtype))
    followed = _among(given, typing.follows)
    widest = reduce(promoted, followed) if followed else None
    if name in facts.TYPED_BY_VALUES and not (widest and is_tensor(arguments.get("data"))):
        return of_values(m, name, arguments, place)
    dtypes, dtype_from = (
        (widest.dtypes, widest.dtype_from) if widest else (always(UnknownDtype()), None)
    )
    if dtypes[0] in INTEGERS and (number := _with_numbers(form, arguments, dtypes[0])):
        dtypes, dtype_from = always(number), dtype_from and place
    if typing.dtypes != _PROMOTED:
        rules = _rules(typing, autocast)
        dtypes = tuple(map(_by_rule, rules, dtypes))
        if rules[0] != "promoted":
            dtype_from = (autocast and autocast.place) if operands else place
    leader = _leader(form, given, operands) or _made(m, name, place)
    has_axes = _result_has_axes(typing, arguments, given)
    is_empty = leader.is_empty or "size" in arguments
    placement = Placement(
        dtypes,
        leader.device,
        has_axes,
        dtype_from,
        leader.device_from,
        leader.owner,
        leader.device_if,
        is_empty and _has_no_size(arguments.get("size", NONE)),
    )
    return requested(placement, arguments, place)


def _among(given: Given, keys: tuple[str, ...]) -> list[Placement]:
    found: list[Placement] = []
    for key in keys:
        found += given.get(key, ())
    return found


def _by_rule(rule: str, promoted: Dtype) -> Dtype:
    return promoted if rule == "promoted" else rule or UnknownDtype()


def _leader(form: Form, given: Given, operands: Operands) -> Placement | None:
    """The operand whose device the result is on, or None for a factory."""
    leader, strongest = _NOWHERE, -1
    for key in form.typing.same_device:
        for one in given.get(key, ()):
            if (pull := _pull(one, operands[key])) > strongest:
                leader, strongest = one, pull
    if strongest >= 0 or any(operands.values()):
        return leader
    # Where only a tensor will do, one was given, though it was not seen to be one.
    return leader if any(key not in form.scalars for key in operands) else None


def _result_has_axes(typing: Typing, arguments: dict[str, Value], given: Given) -> bool | None:
    has_axes = _AXES.get(typing.axes)
    if typing.axes == "same":
        known = {one.has_axes for each in given.values() for one in each}
        has_axes = True if True in known else False if known == {False} else None
    elif "size" in arguments:
        has_axes = _has_axes(arguments["size"])
    if has_axes is None and type(dim := arguments.get("dim")) is Const and type(dim.value) is int:
        has_axes = dim.value > 0 or None  # the dimensions before it stay
    return has_axes


def _made(m: Machine, name: str, place: Place) -> Placement:
    """Where a factory puts its result, unless it is given a device."""
    made = Placement((), "default", None, None, place)
    if m.region.device and not name.endswith(facts.DEVICELESS_FACTORIES):
        return requested(made, {"device": m.region.device}, place)
    return made


def _has_no_size(size: Value) -> bool:
    return any(is_constant(length, 0) for length in _leaves([size]))


def rearranged(form: Form, base: Tensor, arguments: dict[str, Value]) -> Placement:
    """The result of a view, or of what may be one."""
    size = arguments.get("size")
    is_reinterpreted = type(size) is Sequence and any(is_dtype(item) for _, item in size.items)
    if is_reinterpreted or "dtype" in arguments or form.typing.dtypes[0] != "promoted":
        return of(base)._replace(dtypes=always(UnknownDtype()), has_axes=None, dtype_from=None)
    if form.typing.axes == "same":
        return of(base) if of(base).has_axes else with_axes(base, None)
    return with_axes(base, _AXES.get(form.typing.axes))


def _rules(typing: Typing, autocast: Autocast | None) -> tuple[str, ...]:
    """Inside the code's own autocast, the caller's makes no difference."""
    if autocast is None:
        return typing.dtypes
    rules = set(typing.dtypes if autocast.mode is None else [typing.dtypes[autocast.mode]])
    if rules == {"promoted", "autocast"} and len(set(typing.dtypes[1:])) == 1:
        rules = {"autocast"}
    rule = rules.pop() if len(rules) == 1 else ""
    return (autocast.dtype if rule == "autocast" else rule,) * len(MODES)


def _each(m: Machine, value: Value, tensors: list[tuple[Guard, Tensor]]) -> list[Placement]:
    """One placement for each tensor of a sequence, and one for all alternatives."""
    if type(value) is Tensor:
        return [of(value)]
    if tensors and type(value) is Choice:
        return [either(m.logic, tensors)]
    return [_present_if(m, guard, of(tensor)) for guard, tensor in tensors]


def _present_if(m: Machine, guard: Guard, placement: Placement) -> Placement:
    """An item that only some runs have puts the result on a GPU only in those."""
    if guard == TRUE or placement.device != "accelerator":
        return placement
    return placement._replace(device_if=m.logic.both(guard, placement.device_if))


def _note_weights(equal: list[Placement]) -> None:
    if "model" in map(Placement.dtype, equal):
        for one in equal:
            if type(dtype := one.dtypes[0]) is UnknownDtype:
                dtype.is_models = True


def _pull(placement: Placement, tensors: list[tuple[Guard, Tensor]]) -> int:
    """The operand that pulls most decides the device, among those that must share one."""
    if placement.device in ("default", "cpu"):
        return 3 if placement.has_axes else 0
    if placement.device == "input":  # it may be a number, or lengths that stay on the CPU
        is_activation = any(t.history.node and not may_be_number(t) for _, t in tensors)
        return 4 if placement.device_from or is_activation else 2
    return _PULLS.get(placement.device, 5)


def promoted(first: Placement, second: Placement) -> Placement:
    """The operand whose dtype the result has, or a placement that says only what that dtype is."""
    if first.dtypes == second.dtypes:
        return first if first.has_axes else second
    unseen = UnknownDtype(is_cast=first.is_cast or second.is_cast)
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
    if own in INTEGERS or not (
        one.has_axes or other.has_axes is False or type(own) is UnknownDtype
    ):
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
    return "bool" if kinds <= {bool} else "int64" if kinds <= {bool, int} else UnknownDtype()


def of_values(m: Machine, name: str, arguments: dict[str, Value], place: Place) -> Placement:
    """The placement from a factory whose dtype is that of the numbers or array it is given."""
    values = [arguments[key] for key in facts.TYPED_BY_VALUES[name] if key in arguments]
    has_axes = _has_axes(arguments["size"]) if "size" in arguments else True
    if "data" in arguments:
        has_axes = _data_has_axes(arguments["data"])
    leaves = list(_leaves(values))
    dtype = _dtype_of_numbers(leaves) if leaves else UnknownDtype()
    if leaves and all(map(float64_source, leaves)):
        dtype = "float64"
    # What may be a tensor is copied where it is.
    is_copy = "data" in arguments and has_axes is None
    made = Placement((), "", None, None, place) if is_copy else _made(m, name, place)
    is_empty = not leaves and type(data := arguments.get("data")) is Sequence and data.exact
    made = made._replace(
        dtypes=always(dtype), has_axes=has_axes, dtype_from=place, is_empty=is_empty
    )
    return requested(made, arguments, place)


def _leaves(values: list[Value], depth: int = 0) -> Iterator[Value]:
    for value in values:
        for _, option in options_of(value):
            if type(option) is Sequence and depth < _DEEPEST_LIST:
                yield from _leaves([item for _, item in option.items], depth + 1)
            else:
                yield option


def _data_has_axes(data: Value) -> bool | None:
    if type(data) is Const or (type(data) is Unknown and data.kind == "number"):
        return False
    is_array = type(data) is Unknown and (
        facts.ARRAY.fullmatch(data.origin) or is_float64_array(data)
    )
    return True if is_array or type(data) is Sequence else None


def is_float64_array(value: Value) -> bool:
    if type(value) is not Unknown or not value.call or value.call.more_keywords:
        return False
    if value.origin in facts.TO_ARRAY and len(given := value.call.values()) == 1:
        leaves = list(_leaves(given))
        return _dtype_of_numbers(leaves) == "default" or any(map(is_float64_array, leaves))
    position = facts.FLOAT64_ARRAYS.get(value.origin)
    return position is not None and value.call.get(position, "dtype") is None


def float64_source(value: Value, depth: int = 0) -> Place | None:
    """Where the float64 array is made that a value is, is an item of, or is computed from."""
    if type(value) is not Unknown or value.kind or depth > _DEEPEST_LIST:
        return None
    if value.call:
        return value.call.place if is_float64_array(value) else None
    sources = [value.parent] if value.parent and not value.name else value.operands
    return next(filter(None, (float64_source(source, depth + 1) for source in sources)), None)


def _has_axes(size: Value) -> bool | None:
    if type(size) is Sequence and len(size.items) == 1:
        size = size.items[0][1]
    if type(size) is not Sequence or size.items:
        return True
    return False if size.exact else None
