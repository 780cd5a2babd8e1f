"""What a table, a module or an object gives for a name that the analysis does not know."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import MOST_OPTIONS, Machine
from torchlint.analysis.model.values import (
    NO,
    Class,
    Const,
    External,
    Function,
    Instance,
    Options,
    Partial,
    Sequence,
    Unknown,
    Value,
)
from torchlint.analysis.semantics.conditions import compare
from torchlint.analysis.semantics.spelling import spelling


def is_code(value: Value) -> bool:
    """Whether a value is a class, a function or a layer, or a table's row that holds one."""
    if type(value) is Sequence:
        return value.kind == "tuple" and any(is_code(item) for _, item in value.items)
    return isinstance(value, Class | External | Function | Instance | Partial)


def among(
    m: Machine, key: Value, entries: dict[object, Value], missing: Value | None = None
) -> Value | None:
    """One of a few entries, if they are code.

    Users pick an entry on the command line, or a program's main part by its one name from outside.
    Then a fault of any entry is a finding. Otherwise a finding must hold for each.
    """
    spelled = spelling(m, key)
    if type(key) is Unknown and key.presets and len(key.presets) > 1:
        entries = {name: entries[name] for name in key.presets if name in entries}
    elif not spelled.is_changeable and spelled.pattern != "*":
        entries = {name: v for name, v in entries.items() if _fits(m, name, spelled.pattern)}
    if type(key) is Unknown:  # without the names that it is known not to be
        entries = {
            name: v for name, v in entries.items() if key.members.get(("eq", name)) is not NO
        }
    values = [*entries.values(), *([missing] if missing else ())]
    if not values or not all(map(is_code, values)):
        return None
    if len(values) > MOST_OPTIONS:
        if any(isinstance(value, Class | Function) for value in values):
            note_too_many(m)
        return None
    is_picked = spelled.is_changeable or _is_main_choice(m, key, values)

    def test(name: object) -> Guard:
        if is_picked and isinstance(name, str):
            return compare(m, "eq", key, Const(name))
        return m.fact((key, "names", name), "doubtful")

    remaining = TRUE
    options: Options = []
    for name, value in zip(entries, values[:-1], strict=False):
        options.append((m.logic.both(remaining, test(name)), value))
        remaining = m.logic.without(remaining, options[-1][0])
    return m.narrow(m.merge([*options, (remaining, values[-1])]))


def note_too_many(m: Machine) -> None:
    """Count a program's choice as a cut-off. A model's parts have entries of their own."""
    if not (m.frame.constructor or m.frame.forward):
        m.budget.note("it chooses among too many classes or functions")


def by_presets(m: Machine, key: Value, look_up: Callable[[Const], Value]) -> Value | None:
    """What the default and the `choices` of a command-line option name. Other runs are unknown."""
    spelled = spelling(m, key)
    if not spelled.is_changeable or "*" in spelled.pattern or type(key) is not Unknown:
        return None
    names = map(Const, (key.presets or [spelled.pattern])[: MOST_OPTIONS - 1])
    tests = [(compare(m, "eq", key, name), name) for name in names]
    options = [(m.path, look_up(name)) for name in m.cases(tests)]
    others = m.logic.negate(m.logic.any_of(guard for guard, _ in tests))
    return m.narrow(m.merge([*options, (others, Unknown())]))


def _fits(m: Machine, name: object, pattern: str) -> bool:
    if isinstance(name, Value):
        return spelling(m, name).pattern in (pattern, "*")
    return fnmatchcase(str(name), pattern)


def _is_main_choice(m: Machine, key: Value, values: list[Value]) -> bool:
    """Two names from outside may depend on each other, as a model and its loss do."""
    if type(key) is not Unknown or key.doubtful or m.frame.constructor or m.frame.forward:
        return False
    return External not in map(type, values) and m.answers.setdefault("main choice", key) is key
