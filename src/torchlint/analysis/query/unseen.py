"""Calls of code that is out of sight, and what such code can get hold of."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees
from torchlint.analysis.query.queries import alternatives, contents, library_bases
from torchlint.knowledge import training


def is_unseen(call: Invocation) -> bool:
    callee = call.callee
    if callees.function(call):
        return not call.place.is_followed
    if type(callee) is External:
        name = callee.name
        return not (name.startswith(training.PASSIVE) or training.SCHEDULER.fullmatch(name))
    if type(callee) is Builtin:
        subject = callee.receiver
        return (
            type(subject) is Unknown
            and not (subject.kind or subject.origin.startswith(training.PASSIVE))
            and callee.name not in training.PASSIVE_METHODS
        )
    return type(callee) is Unknown and not _is_inherited_from_torch(callee)


def _is_inherited_from_torch(method: Unknown) -> bool:
    """Whether a method is torch's, like a scheduler's `step`. A module's may be a subclass's."""
    owner = method.parent
    bases = library_bases(owner.cls) if type(owner) is Instance and not owner.network else []
    is_torchs = bool(bases) and all(base.startswith("torch.") for base in bases)
    return is_torchs and method.name in training.PASSIVE_METHODS


def arguments(call: Invocation) -> list[Value]:
    given = call.call.values()
    if type(call.callee) is Bound:
        given.append(call.callee.receiver)
    elif type(call.callee) is Unknown and type(call.callee.parent) is Instance:
        given.append(call.callee.parent)  # an inherited method
    return given


def reachable(argument: Value) -> Iterator[Value]:
    yield from contents(argument)
    for option in alternatives(argument):
        if isinstance(option, Instance | Unknown):
            held = option.attributes if isinstance(option, Instance) else option.members
            for member in held.values():
                yield from alternatives(member)
