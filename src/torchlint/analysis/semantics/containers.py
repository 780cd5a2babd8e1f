"""Lists, tuples and dicts: indexing, slicing, joining and looping."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import MOST_OPTIONS, Machine
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    ABSENT,
    Class,
    Const,
    Function,
    GraphNode,
    History,
    Instance,
    Mapping,
    Optimizer,
    Options,
    Save,
    Sequence,
    Slice,
    Storage,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import choices
from torchlint.analysis.semantics.conditions import (
    changeable,
    constant,
    is_definite,
    key_of,
    kind_of,
    settled,
)

LONGEST = 32  # of a longer sequence, only the length's lower bound is kept
ALL_ENTRIES = "*"  # as a key that was sought in a registry
_MOST_CANDIDATES = 4
# Inside loops with so many iterations, one over plain data is sampled like any long one.
_MOST_REPEATS = 16


def counter(is_index: bool = True) -> Unknown:
    """A loop's counter in any iteration after the first."""
    return Unknown("number", doubtful=True, is_index=is_index)


def live_items(m: Machine, sequence: Sequence) -> Options:
    """The items that can be there on this path, under TRUE where they must be."""
    if all(guard == TRUE for guard, _ in sequence.items):
        return list(sequence.items)
    return [
        (TRUE if m.certain(guard) else guard, item)
        for guard, item in sequence.items
        if m.possible(guard)
    ]


def exact_values(m: Machine, value: Value) -> list[Value] | None:
    """The items of a sequence, if all of them and their positions are known."""
    if type(value) is not Sequence or not value.exact:
        return None
    items = live_items(m, value)
    return (
        [m.narrow(item) for _, item in items] if all(guard == TRUE for guard, _ in items) else None
    )


def item_at(m: Machine, sequence: Sequence, key: Value) -> Value:
    key = settled(m, key)
    items = live_items(m, sequence)
    if (
        type(key) is Const
        and isinstance(key.value, int)
        and (sequence.exact or key.value in (0, -1))
    ):
        if sequence.exact or not sequence.slots or key.value not in sequence.slots:
            return _counted(m, items if key.value >= 0 else items[::-1], max(key.value, ~key.value))
    if sequence.slots is None:
        sequence.slots = {}
    if key_of(key) not in sequence.slots:
        sequence.slots[key_of(key)] = _any_item(m, sequence, items, key)
    return m.narrow(sequence.slots[key_of(key)])


def _counted(m: Machine, items: Options, position: int) -> Value:
    """The item that has `position` present items before it."""
    if position >= len(items):
        return Unknown()
    if all(guard == TRUE for guard, _ in items[: position + 1]):
        return m.narrow(items[position][1])
    if sum(guard != TRUE for guard, _ in items) > MOST_OPTIONS:
        return m.stand_in([(m.logic.atom("doubtful"), item) for _, item in items])
    logic, found = m.logic, []
    before: list[Guard] = [TRUE] + [FALSE] * position  # the runs with so many items before
    for guard, item in items:
        if here := logic.both(before[position], guard):
            found.append((here, item))
        before = [
            logic.choose(guard, fewer, same)
            for fewer, same in zip([FALSE, *before], before, strict=False)
        ]
        if not any(before):
            break
    return m.narrow(m.merge(found))


def _any_item(m: Machine, sequence: Sequence, items: Options, key: Value) -> Value:
    is_later_iteration = type(key) is Unknown and key.is_index
    candidates = (
        items[1:] if len(items) > 1 and (is_later_iteration or not sequence.exact) else items
    )
    if not candidates or len(candidates) > _MOST_CANDIDATES:
        return Unknown(doubtful=True, parent=_common_parent(candidates))
    chosen = [item if is_later_iteration else _another(m, item) for _, item in candidates]
    return m.merge(m.one_of(chosen))


def _common_parent(items: Options) -> Value | None:
    first = items[0][1] if items else None
    return first.network.parent if type(first) is Instance and first.network else None


def _another(m: Machine, sample: Value) -> Value:
    """A value like a sample, for an index that may or may not be the sample's own."""
    if isinstance(sample, Instance | Function):
        return sample
    if type(sample) is Tensor and sample.is_view:
        return replace(sample, restriction=sample.restriction and replace(sample.restriction))
    if type(sample) is not Tensor:
        if type(sample) is not Unknown:
            return Unknown()
        is_moved = sample.network and sample.network.moves  # away from where its parent is
        return Unknown(sample.kind, parent=None if is_moved else sample.parent)
    old, node = sample.storage, sample.history.node
    old.is_exposed = True
    storage = Storage(
        old.time, old.made_by, old.place, old.is_tensor, True, owner=old.owner, role=old.role
    )
    if node:
        doubt = m.logic.atom("doubtful")
        parents = [(m.logic.both(doubt, guard), parent) for guard, parent in node.parents]
        twin = GraphNode(
            node.operation, node.place, node.time, node.guard, parents, node.single_use
        )
        for saved in node.saves:
            if saved.storage is old:
                twin.saves.append(Save(twin, storage, saved.guard, saved.time, saved.role))
        storage.saves, node = list(twin.saves), twin
    history = History(node, sample.history.needs_grad, sample.history.is_uncertain)
    return Tensor(storage, history, False, sample.is_contiguous, placement=sample.placement)


def sliced(m: Machine, sequence: Sequence, key: Slice) -> Sequence:
    bounds = [settled(m, bound) for bound in key.bounds]
    numbers: list[Any] = [bound.value for bound in bounds if type(bound) is Const]
    is_known = len(numbers) == len(bounds) and all(isinstance(n, int | None) for n in numbers)
    values = exact_values(m, sequence)
    if is_known and values is not None and numbers[2] != 0:
        return m.sequence(sequence.kind, values[slice(*numbers)])
    items = live_items(m, sequence)
    if numbers in ([None, None, None], [None, None, -1]):
        return Sequence(sequence.kind, items[:: -1 if numbers[2] else 1], sequence.exact, m.clock)
    # Which of the samples are left is not known.
    kept = m.logic.atom("doubtful")
    if is_known and numbers[0] and len(items) > 1:
        items = items[1:]
    items = [(m.logic.both(guard, kept), item) for guard, item in items]
    items += [(m.logic.negate(kept), Unknown(parent=_common_parent(items)))]
    return Sequence(sequence.kind, items, False, m.clock, reading=sequence.reading)


def joined(m: Machine, kind: str, *parts: Sequence) -> Sequence:
    items = [item for part in parts for item in live_items(m, part)]
    return distinct(_bounded(m, Sequence(kind, items, all(part.exact for part in parts), m.clock)))


def distinct(sequence: Sequence) -> Sequence:
    """A set holds each constant once."""
    if sequence.kind == "set":
        kept = {(guard, key_of(item)): (guard, item) for guard, item in sequence.items}
        sequence.items = list(kept.values())
        if len(kept) > 1 and any(type(item) is Unknown for _, item in kept.values()):
            sequence.exact = False  # they may be equal
    return sequence


def note_dropped(m: Machine, dropped: Iterable[Value]) -> None:
    """Count a cut-off, unless a container only loses data, which then is like any from outside."""
    if any(
        isinstance(option, Class | Function | Optimizer)
        or (type(option) is Instance and option.network)
        or (type(option) is Tensor and option.history.node)
        for value in dropped
        for _, option in options_of(value)
    ):
        m.budget.note("it has a very long list or dict")


def _bounded(m: Machine, sequence: Sequence) -> Sequence:
    if len(sequence.items) > LONGEST:
        gap = (TRUE, Unknown(doubtful=True, parent=_common_parent(sequence.items)))
        middle = slice(LONGEST // 2, -LONGEST // 4)
        note_dropped(m, (item for _, item in sequence.items[middle]))
        sequence.items[middle] = [gap]
        sequence.exact = False
    return sequence


def _changing(m: Machine, container: Sequence | Mapping, kind: str, place: Place) -> None:
    if m.segment and container.time < m.segment.time:
        m.note_effect(kind, place, container)
    if container.time < m.sampled_since:
        container.exact = False


def extend(
    m: Machine, sequence: Sequence, more: Sequence, place: Place, at_front: bool = False
) -> None:
    _changing(m, sequence, "add", place)
    added = [(m.logic.both(m.path, guard), item) for guard, item in more.items]
    sequence.items = added + sequence.items if at_front else sequence.items + added
    sequence.exact = sequence.exact and more.exact
    sequence.slots = None
    _bounded(m, sequence)


def clear(m: Machine, sequence: Sequence) -> None:
    items = [(m.logic.without(guard, m.path), item) for guard, item in sequence.items]
    sequence.items, sequence.slots = [item for item in items if item[0]], None


def _replace(m: Machine, sequence: Sequence, values: list[Value], exact: bool) -> None:
    clear(m, sequence)
    sequence.items += [(m.path, value) for value in values]
    sequence.exact = sequence.exact and exact
    _bounded(m, sequence)


def forget(m: Machine, sequence: Sequence) -> None:
    """After a change that is not followed."""
    _replace(m, sequence, [Unknown(parent=_common_parent(sequence.items))], exact=False)


def pop(m: Machine, sequence: Sequence, key: Value, place: Place) -> Value:
    result = item_at(m, sequence, key)
    _changing(m, sequence, "take", place)
    _take_out(m, sequence, key)
    return result


def _take_out(m: Machine, sequence: Sequence, key: Value) -> None:
    sequence.exact &= sequence.time >= m.sampled_since
    values, position = exact_values(m, sequence), constant(m, key)
    if values and isinstance(position, int) and -len(values) <= position < len(values):
        del values[position]
        _replace(m, sequence, values, exact=True)
    else:
        forget(m, sequence)


def insert(m: Machine, sequence: Sequence, key: Value, value: Value, place: Place) -> None:
    _changing(m, sequence, "add", place)
    values, position = exact_values(m, sequence), constant(m, key)
    if values is not None and isinstance(position, int):
        values.insert(position, value)
        _replace(m, sequence, values, exact=True)
    else:
        forget(m, sequence)


def set_item(m: Machine, sequence: Sequence, key: Value, value: Value) -> None:
    values, position = exact_values(m, sequence), constant(m, key)
    if values and isinstance(position, int) and -len(values) <= position < len(values):
        values[position] = value
        _replace(m, sequence, values, exact=True)
        return
    if position in (0, -1) and type(position) is int:
        step = -1 if position else 1
        sequence.items = _with_first(m, sequence.items[::step], value)[::step]
        sequence.slots = None
    else:
        # Any of the old items may be the one that was replaced, and the last may still be last.
        # After `items[k] *= 2` none is: the same tensor goes back to its place.
        old = (sequence.slots or {}).get(key_of(settled(m, key)), ABSENT)
        is_same = {v for _, v in options_of(value)} <= {v for _, v in options_of(old)}
        kept = TRUE if is_same else m.logic.either(m.logic.negate(m.path), m.logic.atom("doubtful"))
        sequence.items = [(m.logic.both(guard, kept), item) for guard, item in sequence.items]
        sequence.items.insert(max(len(sequence.items) - 1, 1), (m.path, value))
        sequence.exact, sequence.slots = False, {key_of(settled(m, key)): value}
    _bounded(m, sequence)


def _with_first(m: Machine, items: Options, value: Value) -> Options:
    """On this path, the value takes the place of whichever item is the first that is present."""
    unreplaced, found = m.path, [(m.path, value)]
    for guard, item in items:
        if remains := m.logic.without(guard, unreplaced):
            found.append((remains, item))
        unreplaced = m.logic.without(unreplaced, guard)
    return found


def value_at(m: Machine, mapping: Mapping, key: Value, missing: Value | None = None) -> Value:
    name = key_of(settled(m, key))
    if mapping.is_registry:
        m.register(mapping, name)
    if name not in mapping.slots:
        if is_definite(name):
            return _unseen_value(m, mapping, name, missing)
        return _any_value(m, mapping, settled(m, key), missing)
    found = m.narrow(mapping.slots[name])
    options = options_of(found)
    if not any(option is ABSENT for _, option in options):
        return found
    missing = missing or _unseen_value(m, mapping, name, None)
    return m.merge([(guard, missing if option is ABSENT else option) for guard, option in options])


def _unseen_value(m: Machine, mapping: Mapping, name: object, missing: Value | None) -> Value:
    """The value under a key that the analysis has not seen stored."""
    if mapping.exact:
        return missing or Unknown()
    # As in `options.get("inplace", False)`, which is a default like a parameter's.
    if type(missing) is Const and (mapping.is_configuration or mapping.holds_keywords):
        if type(usual := changeable(missing)) is Unknown:
            return m.answers.setdefault((mapping, name, missing.value), usual)
    if mapping.is_configuration and missing is None:
        return m.answers.setdefault((mapping, name), Unknown(name=str(name)))
    return Unknown()


def _any_value(m: Machine, table: Mapping, key: Value, missing: Value | None) -> Value:
    is_whole = not table.is_registry or (table, ALL_ENTRIES) in m.sought
    entries = {name: m.narrow(value) for name, value in table.slots.items()}
    found = choices.among(m, key, entries, missing) if is_whole else None
    if not found and (table.is_registry or any(map(choices.is_code, entries.values()))):
        found = choices.by_presets(m, key, lambda name: value_at(m, table, name, missing))
    return found or Unknown()


def set_value(m: Machine, mapping: Mapping, key: Value, value: Value) -> None:
    name = key_of(settled(m, key))
    if not is_definite(name):
        mapping.exact = False
        # It may replace an item that was made under another unknown key.
        for other in [
            other for other in mapping.slots if not is_definite(other) and other is not name
        ]:
            if len(mapping.slots) > _MOST_CANDIDATES:
                del mapping.slots[other]
    m.store(mapping.slots, name, value, mapping.born)


def pairs(m: Machine, mapping: Mapping) -> list[tuple[Guard, Value, Value]]:
    """Each key and value, under the guard that they are present."""
    found: list[tuple[Guard, Value, Value]] = []
    if len(mapping.slots) > LONGEST:
        note_dropped(m, list(mapping.slots.values())[LONGEST:])
    for name, slot in list(mapping.slots.items())[:LONGEST]:
        present = [
            option
            for option in options_of(slot)
            if option[1] is not ABSENT and m.possible(option[0])
        ]
        if present:
            key = name if isinstance(name, Value) else Const(name)  # type: ignore[arg-type]
            found.append((m.logic.any_of(guard for guard, _ in present), key, m.merge(present)))
    if not found and not mapping.exact:
        found.append((TRUE, Unknown(doubtful=True), Unknown()))
    return found


def fold(m: Machine, items: Sequence, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    """Pass a value through `step`, with each item in turn."""
    state: dict[object, Value] = {"value": start}
    path = m.path

    def run_body(item: Value) -> None:
        m.store(state, "value", step(m.narrow(state["value"]), item), path)

    for_each(m, items, run_body)
    m.path = path
    return m.narrow(state["value"])


def for_each(m: Machine, sequence: Sequence, run_body: Callable[[Value], None]) -> None:
    """Run the body for each item, in the runs that have that item. The body may narrow the path."""
    sampled_since = m.sampled_since
    if not sequence.exact:
        m.sampled_since = m.tick()
    pending, repeats = sequence.items[::-1], m.repeats
    if repeats >= _MOST_REPEATS and len(pending) > 2 and all(kind_of(v) for _, v in pending):
        pending[:-1], m.sampled_since = [(TRUE, Unknown(doubtful=True))], m.tick()
    m.repeats *= len(pending)
    while pending:
        if m.budget.is_spent and len(pending) > 1:
            pending, m.sampled_since = [(TRUE, Unknown(doubtful=True, is_lost=True))], m.tick()
        (guard, item), path = pending.pop(), m.path
        m.path = m.logic.both(path, guard)
        skipped = FALSE if m.path == path else m.logic.without(path, guard)
        if m.path:
            run_body(m.narrow(item))
        m.path = m.logic.either(m.path, skipped)
    m.sampled_since, m.repeats = sampled_since, repeats


def mapped(m: Machine, sequence: Sequence, action: Callable[[Value], Value]) -> Sequence:
    results = Sequence("iterator", [], sequence.exact, m.clock, reading=sequence.reading)
    for_each(m, sequence, lambda item: results.items.append((m.path, action(item))))
    return results


def remove(m: Machine, container: Value, key: Value) -> None:
    """`del container[key]`"""
    container = (container.children or container) if type(container) is Instance else container
    if type(container) is Mapping:
        set_value(m, container, key, ABSENT)
    elif type(container) is Sequence:
        is_whole = type(key) is Slice and all(
            constant(m, bound) is None and type(bound) is Const for bound in key.bounds
        )
        if type(key) is Slice:
            (clear if is_whole else forget)(m, container)
        else:
            _take_out(m, container, key)
