"""`copy.deepcopy`, by which target networks and stacks of layers are made."""

from dataclasses import replace

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Choice,
    Instance,
    Mapping,
    Network,
    Sequence,
    Storage,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd, networks


def deep_copy(m: Machine, original: Value, place: Place) -> Value:
    copies: dict[Value, Value] = {}

    def copy(value: Value) -> Value:
        if value not in copies:
            copies[value] = value  # until something better is known, and for what cannot change
            copies[value] = duplicate(value)
        return copies[value]

    def duplicate(value: Value) -> Value:
        match value:
            case Instance():
                return duplicate_instance(value)
            case Choice():
                return Choice([(guard, copy(option)) for guard, option in value.options])
            case Sequence():
                items = [(guard, copy(item)) for guard, item in value.items]
                return replace(value, items=items, time=m.clock, slots=None)
            case Mapping():
                slots = {key: copy(slot) for key, slot in value.slots.items()}
                return replace(value, slots=slots, born=m.path, time=m.clock)
            case Tensor():
                old = value.storage
                storage = Storage(
                    m.tick(),
                    "deepcopy",
                    place,
                    owner=old.owner and copies.get(old.owner),
                    role=old.role,
                )
                return autograd.leaf(m, storage, value.history.needs_grad)
            case Bound():
                return Bound(value.function, copy(value.receiver))
            case Unknown() if value.network and (
                value.network.weights or networks.is_module(value)
            ):
                twin = Unknown(
                    origin=value.origin, network=replace(value.network, parent=None, weights=None)
                )
                needs = networks.stand_in_weights(m, value).history.needs_grad
                networks.stand_in_weights(m, twin).history.needs_grad = needs
                return twin
            case Unknown() if not value.kind and not value.default:
                return Unknown(origin=value.origin)
        return value

    def duplicate_instance(old: Instance) -> Instance:
        m.spend(1)
        new = copies[old] = Instance(
            old.cls, m.path, old.made, old.network and Network(mode=old.network.mode)
        )
        new.pending, new.layer, new.arguments, new.stores = (
            old.pending,
            old.layer,
            dict(old.arguments),
            dict(old.stores),
        )
        if old.network and new.network:
            new.network.moves, new.network.freezes = old.network.moves, old.network.freezes
            new.network.has_own_weights = old.network.has_own_weights
            new.network.is_reparametrized = old.network.is_reparametrized
        new.attributes = {name: copy(member) for name, member in old.attributes.items()}
        children = old.children and copy(old.children)
        new.children = children if isinstance(children, Sequence | Mapping) else None
        if old.network and old.network.weights:
            networks.stand_in_weights(
                m, new
            ).history.needs_grad = old.network.weights.history.needs_grad
        for _, member in networks.members(new) if new.network else ():
            networks.adopt(new, member)
        return new

    return copy(original)
