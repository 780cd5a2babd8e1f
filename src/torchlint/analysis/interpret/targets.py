"""Assign to names, attributes, items and patterns."""

from torchlint.analysis.interpret import attributes, items, scopes
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Const,
    Instance,
    Mapping,
    Slice,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd, containers
from torchlint.ir import nodes


def assign(
    m: Machine, target: nodes.Node, value: Value, statement: nodes.Node | None = None
) -> None:
    if type(target) is nodes.Name:
        scopes.store_name(m, target, target.name, value)
    elif type(target) is nodes.Attribute:
        owner = m.evaluate(target.value)
        attributes.set_attribute(m, owner, target.name, value, m.here(statement or target))
    elif type(target) is nodes.Subscript:
        owner, key = m.evaluate(target.value), m.evaluate(target.index)
        place = m.here(statement or target)
        if m.frame.in_project:
            place.inputs = [(target.value, owner), *items.index_inputs(m, target.index, key)]
        items.set_item(m, owner, key, value, place)
    elif type(target) is nodes.Display:
        _unpack(m, target, value, statement)


def _unpack(m: Machine, pattern: nodes.Display, value: Value, statement: nodes.Node | None) -> None:
    def indexable(option: Value) -> Value:
        is_iterated = isinstance(option, Mapping | Instance) or autograd.known_tensor(option)
        return m.iterate(option, pattern) if is_iterated else option

    source, place, count = m.spread(value, indexable), m.here(pattern), len(pattern.items)
    parts, after_star = [], False
    for position, target in enumerate(pattern.items):
        key: Value = Const(position - count if after_star else position)
        if type(target) is nodes.Starred:
            key = Slice([Const(position), Const(position + 1 - count or None), Const(None)])
            target, after_star = target.value, True
        parts.append((target, items.get_item(m, source, key, place)))
    for target, part in parts:
        assign(m, target, part, statement)


def delete(m: Machine, target: nodes.Node) -> None:
    if type(target) is nodes.Display:
        for item in target.items:
            delete(m, item)
    elif type(target) is nodes.Subscript:
        owner, key = m.evaluate(target.value), m.evaluate(target.index)
        for option in m.cases(options_of(owner)):
            containers.remove(m, option, key)
    elif type(target) is nodes.Attribute:
        for option in m.cases(options_of(m.evaluate(target.value))):
            attributes.remove(m, option, target.name, m.here(target))
    else:
        assign(m, target, Unknown())
