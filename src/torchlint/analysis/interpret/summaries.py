"""Long calls that repeat. Once a kind of call has had its share of steps, a summary stands in.

A call that trains, switches a mode or makes a module is always followed. Any other either computes
with tensors, and has a share in each entry, or handles plain data, and has one in the whole file.
"""

from collections.abc import Callable, Hashable, Iterator

from torchlint.analysis.interpret.following import is_plain
from torchlint.analysis.model.budget import Summary
from torchlint.analysis.model.events import Backward, Invocation, Operation, Store
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Builtin,
    Choice,
    Class,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Optimizer,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd, networks, placements
from torchlint.knowledge import effects

_LONG = 60  # steps; a shorter call is always followed
_SHARE_WITH_TENSORS, _SHARE_OF_PLAIN = 1_000, 200
_DEEPEST_PART = 3


def run(
    m: Machine, function: Function, call: Call, receiver: Value | None, follow: Callable[[], Value]
) -> Value:
    """The result of a call: from `follow`, unless calls like it have had their share."""
    if function.node.name == "__init__":
        return follow()
    of_plain, with_tensors = m.file_budget.summaries, m.budget.summaries
    key = None
    if function.node in of_plain or function.node in with_tensors:
        key = _kind(m, call, receiver)
        known = of_plain.get(function.node, {}).get(key)
        if known and known.steps > _SHARE_OF_PLAIN and all(map(is_plain, call.values())):
            return Unknown(doubtful=True)
        known = with_tensors.get(function.node, {}).get((key, _module(receiver)))
        if known and known.steps > _SHARE_WITH_TENSORS:
            m.budget.note("it repeats a long call")
            for owner, attribute in known.stores:
                m.store(owner.attributes, attribute, Unknown(doubtful=True), owner.born)
                owner.stores.pop(attribute, None)
            if not known.is_tracked:
                return Unknown(doubtful=True)
            name = function.node.name
            return networks.opaque_call(m, name, call.values(), call.place, _module(receiver))
    start, before = m.clock, m.budget.used
    result = follow()
    steps = m.budget.used - before
    if (
        steps > _LONG
        and not _has_effects(m, start)
        and not any(map(_is_module_like, _parts(result)))
    ):
        key = key or _kind(m, call, receiver)
        is_tracked = any(tensor.history.node for _, tensor in autograd.tensors_in(m, result))
        stores = dict.fromkeys(_kept_tensors(m, start))
        if is_tracked or stores or _has_computed(m, start):
            kinds, key = with_tensors.setdefault(function.node, {}), (key, _module(receiver))
        else:
            kinds = of_plain.setdefault(function.node, {})
        summary = kinds.setdefault(key, Summary())
        summary.steps += steps
        summary.is_tracked |= is_tracked
        summary.stores |= stores
    return result


def _module(receiver: Value | None) -> Instance | None:
    return receiver if type(receiver) is Instance and receiver.network else None


def _kind(m: Machine, call: Call, receiver: Value | None) -> Hashable:
    """What calls that take the same way through a function have in common."""
    cls = receiver.cls if type(receiver) is Instance else None
    named = tuple((name, _form(value)) for name, value in call.keywords.items())
    is_checkpointed = m.segment is not None
    return cls and cls.node, bool(m.grad), is_checkpointed, *map(_form, call.positional), named


def _form(value: Value) -> Hashable:
    match value:
        case Const(value=constant) if constant is None or type(constant) is bool:
            return constant
        case Class() | Function():
            return value.node
        case Tensor():
            return value.history.node is not None, placements.stands_apart(value)
    return ""


def _has_computed(m: Machine, start: int) -> bool:
    return any(
        operation.place.in_forward or any(tensor.history.node for tensor in operation.operands)
        for operation in m.journal.since(start, Operation)
    )


def _has_effects(m: Machine, start: int) -> bool:
    """Whether later code would be misjudged without what has happened since a time."""
    since = m.journal.since
    return (
        any(since(start, Backward))
        or any(
            _changes_state(call.callee) and not _is_building(call.place, start)
            for call in since(start, Invocation)
        )
        or any(
            store.name in effects.ATTRIBUTES or any(map(_is_module_like, _parts(store.value)))
            for store in since(start, Store)
            if not _is_building(store.place, start)
        )
    )


def _changes_state(callee: Value) -> bool:
    if type(callee) is External:
        return callee.name.startswith(effects.FUNCTIONS) and callee.name not in effects.QUESTIONS
    if type(callee) is not Builtin:
        return False
    if callee.name in effects.MODULE_METHODS:
        return networks.is_module(callee.receiver)
    return callee.name in effects.METHODS or type(callee.receiver) is Optimizer


def _is_building(place: Place, start: int) -> bool:
    """Whether a constructor that the call led to is running, which concerns only its own object."""
    constructor = place.frame.constructor
    return constructor is not None and constructor.scope.time > start


def _kept_tensors(m: Machine, start: int) -> Iterator[tuple[Instance, str]]:
    """The attributes of older objects that have been given a tensor since a time."""
    for store in m.journal.since(start, Store):
        owner = store.owner
        if type(owner) is Instance and owner.made.time < start:
            if not _is_building(store.place, start):
                if any(map(autograd.known_tensor, _parts(store.value))):
                    yield owner, store.name


def _is_module_like(value: Value) -> bool:
    """Whether it is a module or an optimizer, or may make one."""
    if isinstance(value, Instance | Unknown):
        return networks.is_module(value)
    if type(value) is External:
        return value.name.startswith(("torch.nn.", "torch.optim."))
    return isinstance(value, Optimizer | Class | Function | Partial)


def _parts(value: Value, depth: int = 0) -> Iterator[Value]:
    yield value
    inner: list[Value] = []
    if type(value) is Choice:
        inner = [option for _, option in value.options]
    elif type(value) is Sequence:
        inner = [item for _, item in value.items]
    elif type(value) is Mapping:
        inner = list(value.slots.values())
    elif type(value) is Instance and not value.network:
        inner = value.pending.values() if value.pending else list(value.attributes.values())
    for part in inner if depth < _DEEPEST_PART else ():
        yield from _parts(part, depth + 1)
