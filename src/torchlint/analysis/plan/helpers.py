"""Reusing the result of a function that only works out sizes, looks up a class, or asks
about the environment.
"""

from functools import partial

from torchlint.analysis.model.budget import Budget
from torchlint.analysis.model.events import Invocation, Store
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    Builtin,
    Class,
    Condition,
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
from torchlint.knowledge import names

_PURE = ("builtins.", "math.", "functools.", "itertools.", "collections.")
_MOST_STEPS = 500  # a longer function is simply followed
_ANSWER: Recipe = ("answer",)  # data that is the same each time that it is asked for


def reuse_on(m: Machine, rehearsals: Rehearsals) -> None:
    m.reuse = partial(_reuse, m, rehearsals)


def _reuse(m: Machine, rehearsals: Rehearsals, function: Function, call: Call) -> Value | None:
    given = call.values()
    is_local = function.scope.parent or function.scope.module is m.frame.scope.module
    if is_local or not all(map(_is_immutable, given)):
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
    if result is _ANSWER:
        return m.answers.setdefault(script, Unknown())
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
    reuse_on(m, rehearsals)
    m.budget = Budget(m.logic, _MOST_STEPS)
    maker = Maker(m, m.here(m.module.ir), "", History())
    result = m.call(maker.value(script[0]), maker.call(script[1]))
    if m.budget.close() or m.has_read_rank:
        return None
    calls = m.journal.all(Invocation)
    if _takes_only_constants(script[1]) and not any(map(_concerns_training, calls)):
        if all(_is_data(option) for _, option in options_of(result)):
            return recipes.of(result) if type(result) is Const else _ANSWER
    if m.journal.all(Store) or not all(map(_is_pure, calls)) or _has_origin(result):
        return None
    try:
        recipe = recipes.of(result)
    except Indescribable:
        return None
    return recipe if _are_sizes(recipe) or _is_definite(recipe) else None


def _takes_only_constants(call: Recipe) -> bool:
    positional, keywords, unplaced, _ = call
    given = [*positional, *(value for _, value in keywords), *unplaced]
    return all(part[0] == "constant" for part in given)


def _concerns_training(call: Invocation) -> bool:
    """Questions such as `torch.cuda.is_available()` do not."""
    if type(call.callee) is not External:
        return type(call.callee) is Builtin and call.callee.name in names.MODULE_METHODS
    package, _, last = call.callee.name.rpartition(".")
    is_question = last.startswith("is_") and "distributed" not in package
    return package.partition(".")[0] in names.TRAINING_PACKAGES and not is_question


def _is_data(value: Value) -> bool:
    if type(value) is Unknown:
        return not (value.tensor and value.tensor.storage.is_tensor) and not value.default
    return isinstance(value, Const | Condition)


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
