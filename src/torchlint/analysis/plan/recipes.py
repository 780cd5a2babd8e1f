"""Values described apart from any machine, so that another can make their like.

Equal recipes are equal tuples. Sizes, and which run has which option, are left out. A recipe names
a module by its path, so that remembering one does not keep that module in memory.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from torchlint.analysis.interpret import classes, scopes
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
    Instance,
    Mapping,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd
from torchlint.analysis.semantics.conditions import changeable, settled
from torchlint.knowledge.libraries import DEFAULTS

Recipe = tuple[Any, ...]
_DEEPEST = 8
_LEVEL = 4  # of depth for an object, since objects may lead to each other
_NUMBER: Recipe = ("unknown", "number", False)
_COVERS = (
    (("unknown", "", False), _NUMBER),
    (("unknown", "", False), ("tensor", False, True, None)),
    (("unknown", "", True), ("tensor", True, True, None)),
)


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
            return _one_of(list({of(option, depth + 1): None for _, option in value.options}))
        case Sequence() if not value.reading:
            items = (of(item, depth + 1) for _, item in value.items)
            is_exact = value.exact and all(guard == TRUE for guard, _ in value.items)
            return "sequence", value.kind, is_exact, value.fields, *items
        case Mapping() if not value.factory and all(type(key) is str for key in value.slots):
            pairs = ((key, of(item, depth + 1)) for key, item in value.slots.items())
            return "mapping", value.exact, *pairs
        case Instance(cls=Class() as cls, network=None, pending=None, children=None):
            if not all(type(key) is str for key in value.attributes):
                raise Indescribable
            fields = ((key, of(item, depth + _LEVEL)) for key, item in value.attributes.items())
            return "object", of(cls), *fields
        case Partial():
            return (
                "partial",
                of(value.function, depth + 1),
                of_call(value.call, partial(of, depth=depth + 1)),
            )
        case Class() | Function():
            scope = value.scope.parent if isinstance(value, Class) else value.scope
            if scope and not scope.parent and scope.variables.get(value.node.name) is value:
                return "definition", scope.module.source.path, value.node.name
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
    settings = [(name, _of_setting(member)) for name, member in value.members.items()]
    if known := [(name, each) for name, each in settings if each and _is_own_setting(name)]:
        return "configuration", *known
    return "unknown", value.kind, bool(value.tensor and value.tensor.history.node)


def _is_own_setting(name: object) -> bool:
    """Whether a key is free of its machine's values, and is none that every configuration has."""
    parts = name if type(name) is tuple else (name,)
    return name not in DEFAULTS and not any(isinstance(part, Value) for part in parts)


def _of_setting(member: Value) -> Recipe | None:
    """What is known of a configuration's attribute, from its default or from stores to it."""
    if type(member) is Unknown and member.default:
        return "default", member.default.value, False
    if isinstance(member, Unknown | Condition):
        return None
    if not all(isinstance(option, Const | Unknown | Condition) for _, option in options_of(member)):
        raise Indescribable  # an object was stored on it
    is_known = any(type(option) is Const or _of_setting(option) for _, option in options_of(member))
    return of(member) if is_known else None


def of_call(call: Call, describe: Callable[[Value], Recipe]) -> Recipe:
    return (
        tuple(map(describe, call.positional)),
        tuple([(name, describe(call.keywords[name])) for name in sorted(call.keywords)]),
        tuple(map(describe, call.unplaced or ())),
        call.more_keywords,
    )


def of_argument(m: Machine, takes_defaults: bool, value: Value) -> Recipe:
    """A layer's argument without the details that cannot hide a fault, so that more calls agree.

    A contiguous tensor is saved and viewed wherever one with unknown strides is.
    """
    options: dict[Recipe, None] = {}
    for _, option in options_of(m.narrow(value)):
        recipe = of(settled(m, option) if takes_defaults else option)
        is_strided = recipe[0] == "tensor" and recipe[2:] == (False, None)
        options[(*recipe[:2], True, None) if is_strided else recipe] = None
    if len(options) > 1:
        for unknown, covered in _COVERS:
            if unknown in options:
                options.pop(covered, None)
    return _one_of(sorted(options, key=itemgetter(0)))


def _one_of(options: list[Recipe]) -> Recipe:
    return ("choice", *options) if len(options) > 1 else options[0]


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
            case "configuration", *settings:
                return Unknown(members={name: self.value(setting) for name, setting in settings})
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
            case "object", made_by, *fields if type(cls := self.value(made_by)) is Class:
                classes.mro(m, cls)
                attributes = {key: self.value(item) for key, item in fields}
                return Instance(cls, m.path, self._place, attributes=attributes)
            case "object", *_:
                return Unknown()
            case "partial", function, call:
                return Partial(self.value(function), self.call(call))
        _, path, name = recipe
        module = m.module if path == m.module.source.path else m.project.module_at(path)
        return (module and scopes.member(m, m.scope_of(module), name)) or Unknown()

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
