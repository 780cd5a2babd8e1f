"""A module's `children()`."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Class,
    External,
    Instance,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import containers, networks


def children_of(m: Machine, instance: Instance, named: bool) -> Sequence:
    found: list[Value] = []
    for _, member in networks.members(instance):
        member = m.narrow(member)
        if member not in found and any(
            networks.is_module(option) for _, option in options_of(member)
        ):
            found.append(member)
    is_exact = 0 < len(found) <= containers.LONGEST and _are_all_known(instance)
    items = [
        m.sequence("tuple", [Unknown("text", doubtful=True), child]) if named else child
        for child in found or [Unknown(parent=instance)]
    ]
    return m.sequence("iterator", items[: containers.LONGEST], is_exact)


def _are_all_known(module: Instance) -> bool:
    """Whether a module's children are the same in every run, and no unseen code adds more."""
    bases = module.cls.mro if module.cls else None
    if not bases or module.children:
        return False
    is_in_sight = all(
        type(base) is Class or (type(base) is External and base.name == "torch.nn.Module")
        for base in bases
    )
    return is_in_sight and all(
        type(name) is str
        and (networks.is_module(value) or not any(_may_be_one(v) for _, v in options_of(value)))
        for name, value in module.attributes.items()
        if not str(name).startswith("__")
    )


def _may_be_one(value: Value) -> bool:
    return networks.is_module(value) or (type(value) is Unknown and not value.kind)
