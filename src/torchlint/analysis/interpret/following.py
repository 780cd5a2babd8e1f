"""Which calls are followed. One that is not gives an unknown result."""

from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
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
_MAKE_DATA = frozenset({"dict", "list", "tuple", "partial"})


def is_followed(m: Machine, function: Function, call: Call) -> bool:
    return not _recurs(m.frame, function, call) and m.budget.allows_call(m.frame.depth)


def _recurs(frame: Frame, function: Function, call: Call) -> bool:
    """Whether the function is already running twice, or once for nothing but plain data."""
    running = 0
    while frame.called_at:
        running += frame.function is function
        frame = frame.called_at.frame
    return running > 1 or (running == 1 and all(map(_is_plain, call.values())))


def leaves_for_good(m: Machine, function: Function, node: nodes.Call) -> bool:
    """Whether an entry ends by handing plain data to another file, whose findings are its own."""
    if function.scope.module is m.module or not m.frame.checked or not _ends_the_entry(m, node):
        return False
    variables = m.frame.scope.variables
    for part in nodes.walk(*node.arguments):
        if type(part) is nodes.Call and getattr(part.function, "name", "") not in _MAKE_DATA:
            return False
        if type(part) is nodes.Name and not _is_plain(variables.get(part.name, NONE)):
            return False
    return True


def _ends_the_entry(m: Machine, node: nodes.Node) -> bool:
    frame = m.frame
    if not frame.function:
        last = m.module.ir.body[-1]
        return type(last) is nodes.Discard and last.value is node
    while m.is_speculative and frame.called_at and frame.function:
        if not _is_last(frame.function.node, node):
            return False
        frame, node = frame.called_at.frame, frame.called_at.node
    return m.is_speculative and isinstance(node, nodes.Function)


def _is_last(function: nodes.Function, node: nodes.Node) -> bool:
    """Whether the function does nothing more than return an expression's result."""
    match function.body[-2:]:
        case [*_, nodes.Return(value=result)] if result is node:
            return True
        case [
            nodes.Assign(targets=[nodes.Name(name=name)], value=result),
            nodes.Return(value=kept),
        ]:
            return result is node and type(kept) is nodes.Name and kept.name == name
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
