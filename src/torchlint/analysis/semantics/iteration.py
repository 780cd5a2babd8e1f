"""Python's builtins that make, combine and consume iterables."""

from itertools import pairwise
from typing import Any

from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NO,
    NONE,
    Choice,
    Condition,
    Const,
    Function,
    Instance,
    Mapping,
    Options,
    Sequence,
    Unknown,
    Value,
    any_doubtful,
    is_constant,
)
from torchlint.analysis.semantics import autograd, conditions, containers, networks, tensors
from torchlint.analysis.semantics.conditions import as_bool, constant, settled, truth
from torchlint.analysis.semantics.readings import note_use
from torchlint.analysis.semantics.registry import first_argument, models

# A range of at most this length is run in full; of a longer one, the first item and a later one.
_LONGEST_RANGE = 4


def _items(m: Machine, call: Call, position: int = 0) -> Sequence:
    given = call.get(position, "iterable")
    return m.iterate(given, call.place.node) if given else m.sequence("list", [], not call.unplaced)


def _may_be_zero(value: Value) -> bool:
    """Whether a count is switched off in some runs, so that a loop must not be taken to run."""
    return type(value) is Choice and any(is_constant(option, 0) for _, option in value.options)


@models("range", "tqdm.trange", "tqdm.auto.trange")
def _range(m: Machine, call: Call) -> Value:
    if len(call.positional) == 1 and _may_be_zero(count := call.positional[0]):
        return m.spread(count, lambda option: _range(m, call.of(option)))
    bounds = [constant(m, bound) for bound in call.positional]
    whole = [bound for bound in bounds if isinstance(bound, int)]
    if 0 < len(whole) == len(bounds) <= 3 and whole[2:] != [0]:
        numbers = range(*whole)[: _LONGEST_RANGE + 1]
        if len(numbers) <= (_LONGEST_RANGE if m.in_own_code else 2):
            return m.sequence("iterator", [Const(number) for number in numbers])
    start = Const(0) if len(bounds) == 1 else settled(m, first_argument(call))
    if type(start) is not Const:
        start = containers.counter(is_index=False)
    first = constant(m, start)
    is_positive = len(bounds) < 3 and isinstance(first, int) and first >= 0
    samples: list[Value] = [start, containers.counter(is_positive)]
    match bounds:
        case [_, int(stop), -1]:
            samples.append(Const(stop + 1))  # a countdown's end is known, and is often special
    return m.sequence("iterator", samples, exact=False)


@models("len")
def _len(m: Machine, call: Call) -> Value:
    def length(value: Value) -> Value:
        if type(value) is Instance:
            networks.expose(m, value)
            if value.cls and type(m.class_member(value.cls, "__len__")) is Function:
                own = m.call_method(value, "__len__", call.of())
                return own if conditions.kind_of(own) == "number" else Unknown("number")
            value = value.children or value
        if type(value) is Const and type(value.value) is str:
            return Const(len(value.value))
        if type(value) is Mapping:
            # An empty one is often there for a hook to fill, out of sight.
            if keys := containers.exact_values(m, m.iterate(value, call.place.node)):
                return Const(len(keys))
        if (values := containers.exact_values(m, value)) is not None:
            return Const(len(values))
        note_use(m, value, "measure", call.place)
        if isinstance(value, Sequence | Mapping):
            return conditions.length(m, value)
        size = Unknown("number")
        return value.members.setdefault("<len>", size) if type(value) is Unknown else size

    return m.spread(first_argument(call), length)


def _copy_as(kind: str) -> None:
    def convert(m: Machine, call: Call) -> Value:
        if conditions.kind_of(given := first_argument(call)) == "shape":
            return given
        if type(given) is Choice and any(
            getattr(option, "reading", None) for _, option in given.options
        ):
            return m.spread(given, lambda option: convert(m, call.of(option)))
        source = _items(m, call)
        result = containers.joined(m, kind, source)
        result.reading = source.reading
        return result

    models("iter" if kind == "iterator" else kind)(convert)


for _kind in ("list", "tuple", "set", "iterator"):
    _copy_as(_kind)


@models("reversed")
def _reversed(m: Machine, call: Call) -> Value:
    source = _items(m, call)
    if not source.exact and source.items and conditions.kind_of(source.items[0][1]) == "number":
        samples: list[Value] = [containers.counter(False), containers.counter(False)]
        if source.items[0][0] == TRUE and type(last := source.items[0][1]) is Const:
            samples.append(last)
        return m.sequence("iterator", samples, exact=False)
    return Sequence("iterator", source.items[::-1], source.exact, m.clock, reading=source.reading)


@models("sorted")
def _sorted(m: Machine, call: Call) -> Value:
    """Items that are all numbers or all texts are put in order. Others are not known."""
    values = containers.exact_values(m, _items(m, call)) or []
    keys: list[Any] = [value.value for value in values if type(value) is Const]
    kinds, reverse = set(map(conditions.kind_of, values)), call.keywords.get("reverse", NO)
    is_plain = len(keys) == len(values) and kinds in ({"number"}, {"text"})
    if is_plain and type(reverse) is Const and "key" not in call.keywords:
        return m.sequence("list", [Const(key) for key in sorted(keys, reverse=bool(reverse.value))])
    doubtful = any_doubtful(call.positional)
    return Unknown(origin="builtins.sorted", doubtful=doubtful)


@models("itertools.repeat")
def _repeat(m: Machine, call: Call) -> Value:
    item, times = first_argument(call), constant(m, call.get(1, "times"))
    if type(times) is int and times <= _LONGEST_RANGE:
        return m.sequence("iterator", [item] * times)
    return m.sequence("iterator", [item, item], exact=False)


@models("itertools.chain")
def _chain(m: Machine, call: Call) -> Value:
    parts = [m.iterate(given, call.place.node) for given in call.values()]
    result = containers.joined(m, "iterator", *parts)
    result.exact &= not call.unplaced
    for part in parts:
        note_use(m, part, "chain", call.place, *parts)
    return result


def _positions(m: Machine, source: Sequence, start: int = 0) -> list[Value]:
    """The index of each item of a sequence."""
    if containers.exact_values(m, source) is not None:
        return [Const(start + position) for position in range(len(source.items))]
    return [
        Const(start) if position == 0 and m.certain(guard) else containers.counter(position > 0)
        for position, (guard, _) in enumerate(source.items)
    ]


@models("enumerate")
def _enumerate(m: Machine, call: Call) -> Value:
    source = containers.joined(m, "iterator", _items(m, call))
    start = constant(m, call.get(1, "start"))
    positions = _positions(m, source, start if isinstance(start, int) else 0)
    source.items = [
        (guard, m.sequence("tuple", [position, item]))
        for position, (guard, item) in zip(positions, source.items, strict=True)
    ]
    return source


@models("zip")
def _zip(m: Machine, call: Call) -> Value:
    sources = [
        containers.joined(m, "list", m.iterate(given, call.place.node)) for given in call.positional
    ]
    if not sources or call.unplaced:
        return networks.opaque_call(m, "zip", call.values(), call.place)
    exact = [
        values for source in sources if (values := containers.exact_values(m, source)) is not None
    ]
    if exact:
        keys: list[Value] = [Const(position) for position in range(min(map(len, exact)))]
    else:
        keys = [Const(0), containers.counter()][: max(len(source.items) for source in sources)]
    rows = [
        m.sequence("tuple", [containers.item_at(m, source, key) for source in sources])
        for key in keys
    ]
    return m.sequence("iterator", list(rows), exact=bool(exact))


@models("itertools.zip_longest")
def _zip_longest(m: Machine, call: Call) -> Value:
    sources = [m.iterate(given, call.place.node) for given in call.positional]
    longest = max(sources, key=lambda source: (not source.exact, len(source.items)), default=None)
    if longest is None or call.unplaced:
        return networks.opaque_call(m, "zip_longest", call.values(), call.place)

    def item(source: Sequence, position: int) -> Value:
        if source is longest:
            return source.items[position][1]
        values = containers.exact_values(m, source)
        if values is None or (values and not longest.exact):
            return Unknown(doubtful=True)  # an item or the filling
        return values[position] if position < len(values) else call.keywords.get("fillvalue", NONE)

    rows: Options = [
        (guard, m.sequence("tuple", [item(source, position) for source in sources]))
        for position, (guard, _) in enumerate(longest.items)
    ]
    return Sequence("iterator", rows, longest.exact, m.clock)


@models("map")
def _map(m: Machine, call: Call) -> Value:
    rows = _zip(m, call.passing(call.positional[1:])) if len(call.positional) > 2 else None
    if type(rows) is Sequence:
        return containers.mapped(
            m, rows, lambda row: m.call(call.positional[0], call.of(*_row(m, row)))
        )
    if len(call.positional) != 2:
        return networks.opaque_call(m, "map", call.values(), call.place)
    return containers.mapped(
        m, _items(m, call, 1), lambda item: m.call(call.positional[0], call.of(item))
    )


def _row(m: Machine, row: Value) -> list[Value]:
    return containers.exact_values(m, row) or []


@models("functools.reduce")
def _reduce(m: Machine, call: Call) -> Value:
    function, source = first_argument(call), containers.joined(m, "list", _items(m, call, 1))
    start = call.get(2)
    if start is None and source.items and source.items[0][0] == TRUE:
        start = source.items.pop(0)[1]
    if start is None or type(function) is not Function:
        return networks.opaque_call(m, "functools.reduce", call.values(), call.place)
    result = containers.fold(m, source, start, lambda *both: m.call(function, call.of(*both)))
    is_count = not source.exact and conditions.kind_of(result)
    return Unknown(conditions.kind_of(result), doubtful=True) if is_count else result


@models("itertools.chain.from_iterable")
def _flatten(m: Machine, call: Call) -> Value:
    parts = containers.exact_values(m, _items(m, call))
    if parts is None:
        return networks.opaque_call(m, "itertools.chain", call.values(), call.place)
    return _chain(m, call.of(*parts))


@models("itertools.pairwise")
def _pairwise(m: Machine, call: Call) -> Value:
    values = containers.exact_values(m, _items(m, call))
    if values is None:
        return networks.opaque_call(m, "itertools.pairwise", call.values(), call.place)
    return m.sequence("iterator", [m.sequence("tuple", list(pair)) for pair in pairwise(values)])


@models("filter")
def _filter(m: Machine, call: Call) -> Value:
    source, test = _items(m, call, 1), first_argument(call)
    kept = [
        (m.logic.both(guard, truth(m, item if test is NONE else m.call(test, call.of(item)))), item)
        for guard, item in source.items
    ]
    return Sequence("iterator", kept, source.exact, m.clock, reading=source.reading)


@models("next")
def _next(m: Machine, call: Call) -> Value:
    source = first_argument(call)
    if type(source) is Choice:
        return m.spread(
            source, lambda option: _next(m, call.passing([option, *call.positional[1:]]))
        )
    if type(source) is not Sequence:
        return Unknown(parent=source if type(source) is Unknown else None)
    note_use(m, source, "next", call.place, *call.positional[1:])
    first = containers.item_at(m, source, Const(0))
    has_item = m.logic.any_of(guard for guard, _ in source.items) if source.exact else None
    if not source.reading:
        containers.pop(m, source, Const(0), call.place)
    if len(call.positional) == 1:
        return first
    has_item = m.logic.atom("usual") if has_item is None else has_item
    return m.branch(has_item, lambda: first, lambda: call.positional[1])


@models("sum")
def _sum(m: Machine, call: Call) -> Value:
    if len(call.values()) == 1 and (numbers := _numbers(m, call)):
        return Const(sum(numbers))
    parts = [
        *autograd.tensors_in(m, _items(m, call)),
        *autograd.tensors_in(m, call.get(1, "start") or NONE),
    ]
    if (
        not any(tensors.is_operand(item) for _, item in _items(m, call).items)
        or type(call.get(1)) is Sequence
    ):
        return Unknown()
    return autograd.fresh(m, "sum", call.place, autograd.record(m, "sum", call.place, parts, False))


@models("min")
def _min(m: Machine, call: Call) -> Value:
    if numbers := _numbers(m, call):
        return Const(min(numbers))
    zero = (given for given in call.positional if _may_be_zero(given) or constant(m, given) == 0)
    count = next(zero, None)
    if count is None:
        return _select(m, call)
    return m.spread(count, lambda option: option if constant(m, option) == 0 else Unknown("number"))


@models("max")
def _max(m: Machine, call: Call) -> Value:
    return Const(max(numbers)) if (numbers := _numbers(m, call)) else _select(m, call)


def _numbers(m: Machine, call: Call) -> list[int | float]:
    """The arguments, or the items of a lone one, if all are constant numbers."""
    values = call.positional
    if len(values) == 1:
        values = containers.exact_values(m, values[0]) or []
    found = [v.value for v in values if type(v) is Const and isinstance(v.value, int | float)]
    return found if len(found) == len(values) and not (call.keywords or call.unplaced) else []


@models("round")
def _select(m: Machine, call: Call) -> Value:
    if any(tensors.is_operand(given) for given in call.positional):
        return networks.opaque_call(m, "max", call.values(), call.place)
    doubtful = any_doubtful(call.positional)
    return Unknown(
        "number" if any(conditions.kind_of(given) == "number" for given in call.positional) else "",
        doubtful=doubtful,
    )


@models("any")
def _any(m: Machine, call: Call) -> Value:
    values = containers.exact_values(m, first_argument(call))
    if values is None:
        return Condition(m.logic.atom("doubtful"))
    return as_bool(m.logic.any_of(truth(m, value) for value in values))


@models("all")
def _all(m: Machine, call: Call) -> Value:
    values = containers.exact_values(m, first_argument(call))
    if values is None:
        return Condition(m.logic.atom("doubtful"))
    return as_bool(m.logic.all_of(*(truth(m, value) for value in values)))


@models("collections.deque")
def _deque(m: Machine, call: Call) -> Value:
    """A deque. With a `maxlen`, what it still holds is not known."""
    return Unknown() if call.get(1, "maxlen") else containers.joined(m, "list", _items(m, call))
