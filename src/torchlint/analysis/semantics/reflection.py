"""Code that reaches an object's attributes without naming the object or the attribute."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Instance,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import containers, networks

UPDATE_ATTRIBUTES = "builtins.vars.update"


def stands_for(value: Value) -> Instance | None:
    """The module of whose `modules()` a value is an item."""
    is_item = type(value) is Unknown and value.doubtful and value.name == "modules"
    return (
        value.parent
        if type(value) is Unknown and is_item and type(value.parent) is Instance
        else None
    )


def doubt(m: Machine, slots: dict[object, Value], name: object, instead: Value) -> None:
    """The slot may have been set to something else."""
    changed = m.logic.both(m.path, m.logic.atom("doubtful"))
    slots[name] = m.merge([(changed, instead), (m.logic.negate(changed), slots[name])])


def doubt_state(m: Machine, table: Value) -> None:
    """Code that may change an object's `__dict__`, or a value in it, puts its state in doubt.

    A constructor in another file is taken to copy settings.
    """
    owner = table.parent if type(table) is Unknown and table.name == "__dict__" else None
    if type(owner) is not Instance or (m.frame.constructor and not m.in_own_code):
        return
    networks.expose(m, owner)
    for name, value in list(owner.attributes.items()):
        for _, option in options_of(value):
            if type(option) is Sequence and option.kind == "list":
                containers.forget(m, option)
            elif type(option) is Tensor and not option.storage.role:
                doubt(m, owner.attributes, name, Unknown())
