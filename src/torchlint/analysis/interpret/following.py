"""Which calls are followed. One that is not gives an unknown result."""

from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Choice,
    Class,
    Condition,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Unknown,
    Value,
)
from torchlint.ir import nodes

_DEEPEST_CONTAINER = 8


def is_followed(m: Machine, function: Function, call: Call) -> bool:
    if _recurs(m.frame, function, call) or _leaves_for_good(m, function, call):
        return False
    return m.budget.allows_call(m.frame.depth)


def _recurs(frame: Frame, function: Function, call: Call) -> bool:
    """Whether the function is already running twice, or once for nothing but plain data."""
    running = 0
    while frame.called_at:
        running += frame.function is function
        frame = frame.called_at.frame
    return running > 1 or (running == 1 and all(map(_is_plain, call.values())))


def _leaves_for_good(m: Machine, function: Function, call: Call) -> bool:
    """Whether an entry ends by handing plain data to another file, whose findings are its own."""
    if function.scope.module is m.module or not m.frame.checked:
        return False
    if not m.frame.function:
        last = m.module.ir.body[-1]
        is_last = type(last) is nodes.Discard and last.value is call.place.node
    else:
        is_last = m.is_speculative and all(map(_is_last, call.place.stack()[1:]))
    return is_last and all(map(_is_plain, call.values()))


def _is_last(place: Place) -> bool:
    """Whether its function does nothing more than return its result."""
    match place.function.node.body[-2:] if place.function else []:
        case [*_, nodes.Return(value=result)] if result is place.node:
            return True
        case [
            nodes.Assign(targets=[nodes.Name(name=name)], value=result),
            nodes.Return(value=kept),
        ]:
            return result is place.node and type(kept) is nodes.Name and kept.name == name
    return False


def _is_plain(value: Value, depth: int = 0) -> bool:
    match value:
        case Unknown():
            return not (value.network or (value.tensor and value.tensor.history.node))
        case Choice():
            parts = [option for _, option in value.options]
        case Sequence():
            parts = [item for _, item in value.items]
        case Mapping():
            parts = list(value.slots.values())
        case Instance() if not value.network:
            parts = value.pending.values() if value.pending else list(value.attributes.values())
        case Partial():
            parts = [value.function, *value.call.values()]
        case _:
            return isinstance(value, Const | Condition | Class | Function | External)
    return depth < _DEEPEST_CONTAINER and all(_is_plain(part, depth + 1) for part in parts)
