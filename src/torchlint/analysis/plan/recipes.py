"""Values described apart from any machine, so that another can make their like.

Equal recipes are equal tuples. Sizes, and which run has which option, are left out.
"""

from typing import Any

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    ABSENT,
    NONE,
    Choice,
    Class,
    Condition,
    Const,
    External,
    Function,
    History,
    Mapping,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd
from torchlint.analysis.semantics.conditions import changeable

Recipe = tuple[Any, ...]
_DEEPEST = 8
_NUMBER: Recipe = ("unknown", "number", False)


class Indescribable(Exception):
    """The value has a state or a scope of its own."""


def of(value: Value, depth: int = 0) -> Recipe:
    if depth > _DEEPEST:
        raise Indescribable
    match value:
        case Const() if value is not ABSENT:
            return _NUMBER if _is_size(value) else ("constant", value.value)
        case Unknown():
            return _of_unknown(value)
        case Tensor():
            return "tensor", value.history.node is not None, value.is_contiguous, value.swapped
        case External():
            return "external", value.name
        case Condition():
            return "unknown", "", False
        case Choice():
            options = dict.fromkeys(of(option, depth + 1) for _, option in value.options)
            return ("choice", *options) if len(options) > 1 else next(iter(options))
        case Sequence() if not value.reading:
            items = (of(item, depth + 1) for _, item in value.items)
            is_exact = value.exact and all(guard == TRUE for guard, _ in value.items)
            return "sequence", value.kind, is_exact, value.fields, *items
        case Mapping() if not value.factory and all(type(key) is str for key in value.slots):
            pairs = ((key, of(item, depth + 1)) for key, item in value.slots.items())
            return "mapping", value.exact, *pairs
        case Partial():
            return "partial", of(value.function, depth + 1), of_call(value.call, depth + 1)
        case Class() | Function():
            scope = value.scope.parent if isinstance(value, Class) else value.scope
            if scope and not scope.parent and scope.variables.get(value.node.name) is value:
                return "definition", scope.module, value.node.name
    raise Indescribable


def _is_size(constant: Const) -> bool:
    """A rate of 0.0 is none, since it turns a dropout off."""
    return type(constant.value) is int or (type(constant.value) is float and constant.value != 0)


def _of_unknown(value: Unknown) -> Recipe:
    if value.kind == "number" and (not value.default or _is_size(value.default)):
        return _NUMBER
    if tensor := autograd.known_tensor(value):
        return of(tensor)
    if value.default:
        return "default", value.default.value, value.default_is_given
    if not all(isinstance(member, Unknown | Condition) for member in value.members.values()):
        raise Indescribable  # something was stored on it
    defaults = [
        (name, member.default.value)
        for name, member in value.members.items()
        if type(member) is Unknown and member.default
    ]
    if defaults:
        return "configuration", *defaults
    return "unknown", value.kind, bool(value.tensor and value.tensor.history.node)


def of_call(call: Call, depth: int = 0) -> Recipe:
    return (
        tuple(of(value, depth) for value in call.positional),
        tuple((name, of(call.keywords[name], depth)) for name in sorted(call.keywords)),
        tuple(of(value, depth) for value in call.unplaced or ()),
        call.more_keywords,
    )


class Maker:
    """Makes values at a place. Those that require grad get copies of one history."""

    def __init__(self, m: Machine, place: Place, name: str, history: History) -> None:
        self._m, self._place, self._name, self._history = m, place, name, history
        self.tensors: list[Tensor] = []

    def value(self, recipe: Recipe) -> Value:
        m = self._m
        match recipe:
            case "constant", constant:
                return NONE if constant is None else Const(constant)
            case "default", constant, is_given:
                return changeable(Const(constant), is_given)
            case "configuration", *defaults:
                return Unknown(members={name: changeable(Const(v)) for name, v in defaults})
            case "tensor", has_history, is_contiguous, swapped:
                made = self._tensor(has_history)
                made.is_contiguous, made.swapped = is_contiguous, swapped
                return made
            case "unknown", kind, has_history:
                tensor = self._tensor(True) if has_history else None
                if tensor:
                    tensor.storage.is_tensor = False
                return Unknown(kind, tensor=tensor)
            case "external", name:
                return m.external(name)
            case "choice", *options:
                return m.merge(m.one_of(list(map(self.value, options))))
            case "sequence", kind, is_exact, fields, *items:
                sequence = m.sequence(kind, list(map(self.value, items)), is_exact)
                sequence.fields = fields
                return sequence
            case "mapping", is_exact, *pairs:
                slots = {key: self.value(item) for key, item in pairs}
                return Mapping(slots, m.path, m.tick(), is_exact)
            case "partial", function, call:
                return Partial(self.value(function), self.call(call))
        _, module, name = recipe
        return scopes.member(m, scopes.module_scope(m, module), name) or Unknown()

    def call(self, recipe: Recipe) -> Call:
        positional, keywords, unplaced, more_keywords = recipe
        return Call(
            self._place,
            list(map(self.value, positional)),
            {name: self.value(given) for name, given in keywords},
            list(map(self.value, unplaced)) or None,
            more_keywords,
        )

    def _tensor(self, has_history: bool) -> Tensor:
        shared = self._history if has_history else History()
        own = History(shared.node, shared.needs_grad, self._history.is_uncertain)
        self.tensors.append(autograd.fresh(self._m, self._name, self._place, own))
        return self.tensors[-1]
