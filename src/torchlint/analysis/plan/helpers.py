"""Reusing the result of a function that only works out sizes, or looks up a class."""

from functools import partial

from torchlint.analysis.model.events import Invocation, Store
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    Builtin,
    Class,
    Const,
    External,
    Function,
    History,
    Mapping,
    Partial,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.plan import recipes
from torchlint.analysis.plan.recipes import Indescribable, Maker, Recipe
from torchlint.analysis.plan.rehearsals import Rehearsals, Script

_PURE = ("builtins.", "math.", "functools.", "itertools.", "collections.")


def reuse_on(m: Machine, rehearsals: Rehearsals) -> None:
    m.reuse = partial(_reuse, m, rehearsals)


def _reuse(m: Machine, rehearsals: Rehearsals, function: Function, call: Call) -> Value | None:
    given = call.values()
    if function.scope.parent or not all(map(_is_immutable, given)):
        return None
    try:
        script = recipes.of(function), recipes.of_call(call)
    except Indescribable:
        return None
    result = rehearsals.outcome(script, _result)
    # Recipes leave out sizes, which are cheap to work out exactly if all are known.
    if result is None or (_are_sizes(result) and all(type(value) is Const for value in given)):
        return None
    call.place.is_followed = True
    return Maker(m, call.place, "", History()).value(result)


def _is_immutable(value: Value) -> bool:
    if type(value) is Unknown:
        return not (value.tensor and (value.tensor.history.node or value.tensor.storage.is_tensor))
    if type(value) is Sequence:
        return value.kind == "tuple" and all(_is_immutable(item) for _, item in value.items)
    return all(
        isinstance(option, Const | External | Class | Partial | Unknown)
        for _, option in options_of(value)
    )


def _result(m: Machine, rehearsals: Rehearsals, script: Script) -> Recipe | None:
    """None unless the function does nothing else, and its result is sizes or always the same."""
    maker = Maker(m, m.here(m.module.ir), "", History())
    result = m.call(maker.value(script[0]), maker.call(script[1]))
    if m.budget.close() or m.journal.all(Store):
        return None
    if not all(_is_pure(call) for call in m.journal.all(Invocation)) or _has_origin(result):
        return None
    try:
        recipe = recipes.of(result)
    except Indescribable:
        return None
    return recipe if _are_sizes(recipe) or _is_definite(recipe) else None


def _is_pure(call: Invocation) -> bool:
    match call.callee:
        case External(name=name):
            return name.startswith(_PURE)
        case Builtin(receiver=receiver):
            is_text = type(receiver) is Unknown and bool(receiver.kind)
            return is_text or isinstance(receiver, Const | Sequence | Mapping)
    return call.place.is_followed


def _has_origin(result: Value) -> bool:
    return any(type(option) is Unknown and option.origin for _, option in options_of(result))


def _are_sizes(recipe: Recipe) -> bool:
    match recipe:
        case ("choice", *parts) | ("sequence", "tuple", _, (), *parts):
            return all(map(_are_sizes, parts))
    return recipe[0] == "unknown" and recipe[1] in ("number", "shape")


def _is_definite(recipe: Recipe) -> bool:
    if recipe[0] == "partial":
        positional, keywords, unplaced, _ = recipe[2]
        given = [*positional, *(value for _, value in keywords), *unplaced]
        return _is_definite(recipe[1]) and all(
            part[0] == "constant" or _is_definite(part) for part in given
        )
    return recipe[0] in ("definition", "external")
