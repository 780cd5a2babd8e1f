"""The methods and operators of lists, tuples, dicts and strings."""

from dataclasses import replace

from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import ABSENT, NONE, Const, Mapping, Sequence, Unknown, Value
from torchlint.analysis.semantics import autograd, containers, reflection, texts
from torchlint.analysis.semantics.conditions import constant, key_of, settled
from torchlint.ir import nodes

_MOST_REPEATS = 4


def call_method(m: Machine, receiver: Sequence | Mapping | Const, name: str, call: Call) -> Value:
    if isinstance(receiver, Sequence):
        return _of_sequence(m, receiver, name, call)
    if isinstance(receiver, Mapping):
        return _of_mapping(m, receiver, name, call)
    return texts.call_method(m, receiver, name, call)


def _of_sequence(m: Machine, sequence: Sequence, name: str, call: Call) -> Value:
    first, place = call.get(0) or NONE, call.place
    if (
        name in ("append", "add", "extend", "insert", "appendleft")
        and sequence.time < m.frame.scope.time
    ):
        autograd.expose(m, call.positional[-1] if call.positional else NONE)
    if name in ("append", "add", "appendleft"):
        containers.extend(m, sequence, m.sequence("list", [first]), place, name == "appendleft")
    elif name == "extend":
        containers.extend(m, sequence, m.iterate(first, place.node), place)
    elif name == "insert" and constant(m, first) == 0:
        containers.extend(
            m, sequence, m.sequence("list", call.positional[1:]), place, at_front=True
        )
    elif name == "insert" and len(call.positional) == 2:
        containers.insert(m, sequence, first, call.positional[1], place)
    elif name in ("pop", "popleft"):
        return containers.pop(m, sequence, call.get(0) or Const(-(name == "pop")), place)
    elif name == "clear":
        containers.clear(m, sequence)
    elif name == "copy":
        return containers.joined(m, sequence.kind, sequence)
    elif name == "reverse" and m.logic.implies(
        m.logic.any_of(guard for guard, _ in sequence.items), m.path
    ):
        sequence.items, sequence.slots = sequence.items[::-1], None
    elif name in ("insert", "remove", "discard", "sort", "reverse"):
        containers.forget(m, sequence)
    elif name == "__next__":
        return m.call(m.external("builtins.next"), call.of(sequence))
    else:
        return sequence if name == "__iter__" else Unknown()
    return NONE


def _of_mapping(m: Machine, mapping: Mapping, name: str, call: Call) -> Value:
    key = call.get(0) or NONE
    if name in ("items", "keys", "values"):
        views = [
            (
                guard,
                m.sequence("tuple", [label, value])
                if name == "items"
                else label
                if name == "keys"
                else value,
            )
            for guard, label, value in containers.pairs(m, mapping)
        ]
        return Sequence(
            "iterator", views, mapping.exact and len(mapping.slots) <= containers.LONGEST, m.clock
        )
    if name in ("get", "pop", "setdefault"):
        value = m.spread(
            key, lambda option: containers.value_at(m, mapping, option, call.get(1) or NONE)
        )
        if (
            name == "pop"
            and m.segment
            and mapping.time < m.segment.time
            and key_of(key) in mapping.slots
        ):
            m.note_effect("take", call.place, mapping)
        if name != "get":
            containers.set_value(m, mapping, key, ABSENT if name == "pop" else value)
        return value
    if name == "update":
        update(m, mapping, key, call.place.node)
        update(
            m,
            mapping,
            Mapping(dict(call.keywords.items()), TRUE, 0, not call.more_keywords),
            call.place.node,
        )
    elif name == "clear":
        for label in list(mapping.slots):
            m.store(mapping.slots, label, ABSENT, mapping.born)
    elif name == "popitem":
        for label in list(mapping.slots):
            reflection.doubt(m, mapping.slots, label, ABSENT)
    elif name == "copy":
        return replace(mapping, slots=dict(mapping.slots), born=m.path, time=m.tick())
    return Unknown()


def update(m: Machine, mapping: Mapping, source: Value, node: nodes.Node) -> None:
    if type(source) is Mapping:
        pairs = containers.pairs(m, source)
        mapping.is_configuration |= source.is_configuration
        mapping.exact &= source.exact and len(source.slots) <= containers.LONGEST
    elif type(source) is Sequence:
        pairs = [
            (guard, pair.items[0][1], pair.items[1][1])
            for guard, pair in source.items
            if type(pair) is Sequence and len(pair.items) == 2
        ]
        mapping.exact &= source.exact and len(pairs) == len(source.items)
    else:
        if source is not NONE:
            reflection.doubt_state(m, source)
            containers.set_value(m, mapping, source, source)
        return
    for key, value in m.cases((guard, (key, value)) for guard, key, value in pairs):
        containers.set_value(m, mapping, key, value)


def binary(m: Machine, name: str, left: Value, right: Value, node: nodes.Node) -> Value:
    if type(left) is Mapping:
        merged = Mapping(dict(left.slots), m.path, m.tick(), left.exact)
        update(m, merged, right, node)
        return merged
    if type(left) is Const and name == "mod":
        values = containers.exact_values(m, right)
        return Unknown("text") if values is None else texts.formatted(m, left, "__mod__", values)
    sequence, other = (left, right) if type(left) is Sequence else (right, left)
    if type(sequence) is not Sequence or name not in ("add", "mul"):
        return Unknown("text" if name == "mod" else "")
    if name == "add":
        return containers.joined(m, sequence.kind, m.iterate(left, node), m.iterate(right, node))
    count = settled(m, other)
    if type(count) is Const and isinstance(count.value, int) and count.value <= _MOST_REPEATS:
        return containers.joined(m, sequence.kind, *[sequence] * count.value)
    repeated = containers.joined(m, sequence.kind, sequence, sequence)
    repeated.exact = False
    return repeated


def named_tuple(m: Machine, fields: tuple[str, ...], call: Call) -> Sequence:
    result = m.sequence(
        "tuple", [call.get(position, name) or Unknown() for position, name in enumerate(fields)]
    )
    result.fields = fields
    return result
