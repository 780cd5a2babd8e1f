"""Following a name into an installed library, when the project is set to read them.

An imported name stays an `External`, so all that is known of it by name comes first. Only a call
that has no model, and a base class, look for the library's own code.
"""

from torchlint.analysis.interpret import scopes
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Class,
    Const,
    Sequence,
    Unknown,
    Value,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics import autograd
from torchlint.knowledge import libraries


def call(m: Machine, name: str, call_: Call) -> Value | None:
    """The result of a call into an installed library, or None unless it is followed."""
    if name.partition(".")[0] in libraries.NEVER_READ:
        return None
    if name in libraries.BY_NAME:
        chosen = call_.get(0)
        # With `features_only`, timm rebuilds the model around hooks.
        if type(chosen) is not Const or "features_only" in call_.keywords:
            return None
        # The weights' tag follows the dot.
        name = f"{libraries.BY_NAME[name]}.{str(chosen.value).partition('.')[0]}"
        call_ = call_.passing(call_.positional[1:])
    given = (tensor for value in call_.values() for _, tensor in autograd.tensors_in(m, value))
    found = _definition(m, name, any(tensor.history.node for tensor in given))
    if found is None:
        return None
    callee, attributes = found
    if type(callee) is Class and libraries.LOADERS.intersection(attributes):
        if name.startswith(libraries.TAKING_A_CONFIGURATION):
            return m.call(callee, call_.passing([Unknown()]))
        return m.call(callee, Call(call_.place, [], {}, [Unknown()], more_keywords=True))
    for attribute in attributes:
        callee = m.attribute(callee, attribute, call_.place.node)
    return m.call(callee, call_)


def base_class(m: Machine, name: str) -> Class | None:
    found = None if name.partition(".")[0] in libraries.NEVER_READ else _definition(m, name, False)
    return found[0] if found and type(found[0]) is Class and not found[1] else None


def output(m: Machine, fields: tuple[str, ...], call_: Call) -> Sequence:
    """A Hugging Face model's result. Positions are known up to the first field that may be None."""
    values = {name: call_.get(position, name) or NONE for position, name in enumerate(fields)}
    placed: dict[str, Value] = {}
    for name, value in values.items():
        absent = [is_constant(option, None) for _, option in options_of(value)]
        if any(absent) and not all(absent):
            break
        if not all(absent):
            placed[name] = value
    rest = {name: value for name, value in values.items() if name not in placed}
    gap: list[Value] = [Unknown(doubtful=True) for _ in rest]
    result = m.sequence("tuple", [*placed.values(), *gap, *rest.values(), *gap])
    result.fields = (*placed, *[""] * len(gap), *rest)
    return result


def _definition(
    m: Machine, name: str, is_given_tensors: bool
) -> tuple[Value, tuple[str, ...]] | None:
    found = m.project.installed(name, is_given_tensors)
    module = found and m.project.module_at(found.path)
    if not found or not module:
        return None
    value = scopes.member(m, scopes.module_scope(m, module), found.name)
    return (value, found.attributes) if value else None
