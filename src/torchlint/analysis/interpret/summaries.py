"""Long calls that repeat. Once a kind of call has had its share of steps, a summary stands in.

A call that trains, switches a mode or makes a module is always followed, if code comes after it.
Any other either computes with tensors, and has a share in each entry, or only handles plain data
or weights, and has one in the whole file.

An entry that has had its share of other files' code still enters it, but goes no deeper.
"""

from collections.abc import Callable, Hashable, Iterator
from math import inf

from torchlint.analysis.interpret import following, skipping
from torchlint.analysis.interpret.following import ends_entry, is_plain
from torchlint.analysis.model.events import Backward, Invocation, Operation, Store
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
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
from torchlint.ir import nodes
from torchlint.knowledge import effects

_LONG = 60  # steps; a shorter call is always followed
_SHARE_WITH_TENSORS, _SHARE_OF_PLAIN = 1_000, 200
_SHARE_WITHOUT_GRAD = 100  # no graph links one such call to the next
_DEEPEST_PART = 3


def run(
    m: Machine, function: Function, call: Call, receiver: Value | None, follow: Callable[[], Value]
) -> Value:
    """The result of a call: from `follow`, unless calls like it have had their share."""
    node, kind = function.node, None
    if m.budget.is_spent_elsewhere and _stays_elsewhere(m, function, call):
        unknown = skipping.skip(m, function, call, _module(receiver))
        m.budget.skipped_elsewhere += [*call.values(), unknown]
        return unknown
    if node in m.file_budget.summaries or node in m.budget.summaries:
        kind = _kind(m, call, receiver)
        if summarised := _summarised(m, function, call, receiver, kind):
            return summarised
    start, before = m.clock, m.budget.used
    result = follow()
    if (steps := m.budget.used - before) <= _LONG or node.name == "__init__":
        return result
    is_tracked = any(tensor.history.node for _, tensor in autograd.tensors_in(m, result))
    has_computed, has_effects = _has_computed(m, start), _has_effects(m, start, result)
    # A builder may try its model out, as to calibrate it or to learn its sizes.
    is_builder = networks.is_module(result) and not any(m.journal.since(start, Backward))
    is_unobserved = ends_entry(m, call.place.node) and (is_builder or not has_computed)
    if is_unobserved or not has_effects:
        kind = kind or _kind(m, call, receiver)
        if not is_unobserved and (is_tracked or has_computed):
            summary = m.budget.summaries[node][kind, _module(receiver)]
        else:
            summary = m.file_budget.summaries[node][kind]
        summary.steps += steps
        summary.has_effects |= has_effects
        summary.is_usual = summary.is_usual or m.logic.is_usual(m.path)
        summary.is_tracked |= is_tracked or (has_computed and not m.grad)
    m.file_budget.set_up[node] += -inf if is_tracked or has_computed or has_effects else steps
    return result


def is_long_and_plain(m: Machine, start: int, used: float) -> bool:
    """Whether an iteration took many steps and did nothing to a tensor or a module."""
    if m.budget.used - used <= _LONG or m.frame.forward:
        return False
    called = (call.callee for call in m.journal.since(start, Invocation))
    return not (
        any(m.journal.since(start, Operation))
        or any(isinstance(callee, Class | Unknown) or _module(callee) for callee in called)
        or _has_effects(m, start, NONE)
    )


def note_shortened(m: Machine, loop: nodes.Node) -> None:
    """Count a loop that runs once, if a later iteration could get at a tensor or a module."""
    names, scope = nodes.names_in(loop), m.frame.scope
    scopes = (scope, scope.parent or scope)
    if not all(is_plain(each.variables.get(name, NONE)) for each in scopes for name in names):
        m.cut_file_off("it has a long loop whose first iteration uses no tensor")


def _stays_elsewhere(m: Machine, function: Function, call: Call) -> bool:
    """Whether other files call each other, and not to build an object that later entries share.

    A builder's model has entries of its own, so there it is any call that another file leads to.
    """
    if m.budget.only_builds:
        return any(place.module is not m.module for place in call.place.stack())
    is_building = m.frame.constructor is not None or function.node.name == "__init__"
    return not (m.in_own_code or is_building or function.scope.module is m.module)


def _summarised(
    m: Machine, function: Function, call: Call, receiver: Value | None, kind: Hashable
) -> Unknown | None:
    of_plain = m.file_budget.summaries[function.node][kind]
    with_tensors = m.budget.summaries[function.node][kind, _module(receiver)]
    if with_tensors.steps <= (_SHARE_WITH_TENSORS if m.grad else _SHARE_WITHOUT_GRAD):
        if of_plain.steps > _SHARE_OF_PLAIN and all(map(is_plain, call.values())):
            # Another builder may make another model, and another text may pick another branch.
            if of_plain.has_effects or following.may_test_a_text(function.node, call):
                m.cut_file_off(f"it repeats a long call of `{function.node.name}`")
            return skipping.skip(m, function, call, None, is_tracked=False)
        is_set_up = m.file_budget.set_up[function.node] > _SHARE_WITH_TENSORS
        if not is_set_up or any(map(_is_of_training, call.values())):
            return None
    elif not with_tensors.is_usual and m.logic.is_usual(m.path):
        return None  # so far it has run only where a default was changed
    m.budget.note(f"it repeats a long call of `{function.node.name}`")
    return skipping.skip(m, function, call, _module(receiver), with_tensors.is_tracked)


def _is_of_training(value: Value) -> bool:
    """Whether an argument shows that a call is no set-up, whatever the earlier calls were."""
    tensor = value.tensor if type(value) is Unknown else value
    is_computed = type(tensor) is Tensor and tensor.history.node and tensor.history.node.parents
    return bool(is_computed) or type(value) is Optimizer


def _module(receiver: Value | None) -> Instance | None:
    return receiver if type(receiver) is Instance and receiver.network else None


def _kind(m: Machine, call: Call, receiver: Value | None) -> Hashable:
    """What calls that take the same way through a function have in common."""
    cls = receiver.cls if type(receiver) is Instance else None
    named = tuple((name, _form(value)) for name, value in call.keywords.items())
    context = bool(m.grad), m.segment is not None, ends_entry(m, call.place.node)
    return cls and cls.node, context, *map(_form, call.positional), named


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
        operation.place.in_forward
        or (operation.grad and any(tensor.history.node for tensor in operation.operands))
        for operation in m.journal.since(start, Operation)
        if not _is_building(operation.place, start)
    )


def _has_effects(m: Machine, start: int, result: Value) -> bool:
    """Whether later code would be misjudged without a call that began at this time."""
    since = m.journal.since
    return (
        any(since(start, Backward))
        or any(map(_is_module_like, _parts(result)))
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


def _is_module_like(value: Value) -> bool:
    """Whether a value is a module or an optimizer, or may make one."""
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
