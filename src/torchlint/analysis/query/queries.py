"""Questions about values that are asked once the interpreter has finished."""

from collections.abc import Iterator

from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Class,
    Const,
    External,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd, conditions, lightning, networks, placements
from torchlint.ir import nodes
from torchlint.knowledge import operators

_DEEPEST = 4

# The interpreter asks these too.
parent_of, with_parents = networks.parent_of, networks.with_parents
is_module, members, modules_in = networks.is_module, networks.members, networks.modules_in
is_lightning_module = lightning.is_module
known_tensor, kind_of, key_of = autograd.known_tensor, conditions.kind_of, conditions.key_of
placement_of, tensor_of = placements.of, placements.tensor_of


def alternatives(value: Value) -> list[Value]:
    return [option for _, option in options_of(value)]


def identity(value: Value) -> object:
    """What an unknown module shares with the result of its `to()`."""
    return (value.network or value) if type(value) is Unknown else value


def contents(value: Value, depth: int = 0) -> Iterator[Value]:
    """A value's alternatives, and everything in those that are containers or plain objects."""
    for option in alternatives(value):
        yield option
        parts: list[Value] = []
        if type(option) is Sequence:
            parts = [*(item for _, item in option.items), *(option.slots or {}).values()]
        elif type(option) is Mapping:
            parts = list(option.slots.values())
        elif type(option) is Instance and not option.network:
            parts = list(option.attributes.values())
        for part in parts if depth < _DEEPEST else ():
            yield from contents(part, depth + 1)


def tensors(value: Value) -> list[Tensor]:
    return [tensor for part in contents(value) if (tensor := tensor_of(part))]


def inputs_of(place: Place) -> Iterator[tuple[nodes.Node, Value]]:
    """A place's parts with their values. A list that is written out gives its items."""
    for node, value in place.inputs or []:
        written = node.items if type(node) is nodes.Display else []
        is_plain = written and nodes.Starred not in map(type, written)
        if is_plain and type(value) is Sequence and value.exact:
            yield from zip(written, (item for _, item in value.items), strict=False)
        else:
            yield node, value


def containers_among(values: list[Value]) -> list[Value]:
    """The alternatives that are lists, tuples, dicts or plain objects."""
    return [
        option
        for value in values
        for option in alternatives(value)
        if isinstance(option, Sequence | Mapping)
        or (type(option) is Instance and not option.network)
    ]


def is_plain(value: Value) -> bool:
    """Whether a value is known to be neither a tensor nor None."""
    if type(value) is Unknown:
        return bool(value.kind) or (value.default is not None and value.default.value is not None)
    return value.value is not None if type(value) is Const else type(value) is not Tensor


def has_parameters(value: Value, depth: int = 0) -> bool:
    """Whether a value is a parameter, or a module that is known to have one."""
    if type(value) is Tensor:
        return value.storage.role == "parameter"
    if type(value) is not Instance or not value.network or depth > 2 * _DEEPEST:
        return type(value) is Unknown and networks.is_module(value)
    facts = operators.layer(value.layer)
    if facts and any(weight.trainable and not weight.requires for weight in facts.weights):
        return True
    members = [option for _, member in networks.members(value) for option in alternatives(member)]
    return any(has_parameters(member, depth + 1) for member in members)


def library_bases(cls: Class | None) -> list[str]:
    return [base.name for base in (cls and cls.mro) or () if type(base) is External]
