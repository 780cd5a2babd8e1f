"""Truth, comparison and arithmetic of values that are not tensors."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from torchlint.analysis.model.logic import FALSE, TRUE, Guard, Standing
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    ABSENT,
    NO,
    NONE,
    YES,
    Choice,
    Class,
    Condition,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Tensor,
    Unknown,
    Value,
    any_doubtful,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics import counts
from torchlint.analysis.semantics.readings import note_use
from torchlint.knowledge.names import MOVES

# The comparisons of a length that only ask if it is zero, with their answers if it is.
_EMPTINESS_TESTS: dict[tuple[str, object], bool] = {
    ("eq", 0): True, ("le", 0): True, ("lt", 1): True, ("gt", 0): False, ("ge", 1): False,
}  # fmt: skip
_LARGEST_NUMBER = 2**64
_TRUTH_METHODS = ("__bool__", "__len__")
_IS_EMPTY = "<is empty>"  # a member of a length
_MIRRORED = {"eq": "eq", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def as_bool(guard: Guard) -> Value:
    return NO if guard == FALSE else YES if guard == TRUE else Condition(guard)


def changeable(value: Value, is_given: bool = False) -> Value:
    """A default as something that a caller may change, so that the other branches run too."""
    if type(value) is not Const:
        return value
    kind = {int: "number", float: "number", str: "text"}.get(type(value.value), "")
    return Unknown(kind, value, is_given)


def settled(m: Machine, value: Value) -> Value:
    """The constant that a value has on this path if no caller changes a default, else itself."""
    if type(value) is Unknown and value.default is not None:
        default = value.default
        if value.kind or m.possible(_agrees(m, truth(m, value), bool(default.value))):
            return default
        return as_bool(TRUE if not default.value else FALSE) if default.value is not None else value
    if type(value) is Condition:
        if m.certain(value.guard) or not m.possible(value.guard):
            return YES if m.possible(value.guard) else NO
    return m.narrow(value)


def constant(m: Machine, value: Value | None) -> bool | int | float | str | None:
    value = value and settled(m, value)
    return value.value if type(value) is Const else None


def _agrees(m: Machine, guard: Guard, answer: bool) -> Guard:
    return guard if answer else m.logic.negate(guard)


def ask(m: Machine, subject: Value, question: object, default: bool | None = None) -> Guard:
    """The guard for a yes-or-no question about something unknown."""
    if type(subject) is Unknown and subject.doubtful:
        holds = m.fact((subject, question), "doubtful")
        if subject.name in ("modules", "__class__"):  # a walk answers it for each part
            subject.members.setdefault(question, Condition(holds))
        return holds
    if type(subject) is not Unknown or default is None:
        # A library serves many configurations, and the user has chosen one that is out of sight.
        is_installed = m.project.library_of(m.frame.scope.module)
        standing = "doubtful" if is_installed else _standing(m, subject, question)
        holds = m.fact((subject, question), standing)
        holds = _agrees(m, holds, _shipped_answer(subject, question) is not False)
    else:
        usual = m.fact((subject, question), "given" if subject.default_is_given else "usual")
        holds = _agrees(m, usual, default)
    if type(subject) is Unknown:
        m.journal.questions[subject][question] = holds
    return holds


def _standing(m: Machine, subject: Value, question: object) -> Standing:
    """An attribute of something unknown, or what a model tests, may be a setting out of sight."""
    if type(subject) is not Unknown:
        return "free"
    if subject.presets is not None:
        return "free" if _shipped_answer(subject, question) is None else "preset"
    return "unseen" if (subject.name and subject.parent) or m.frame.forward else "free"


def _shipped_answer(option: Value, question: object) -> bool | None:
    """The answer for a command-line option that is left at its default."""
    if type(option) is not Unknown or option.shipped is None:
        return None
    match question:
        case "true" | "is None":
            return question == "true" and bool(option.shipped.value)
        case ("holds", str(part)):
            return part in str(option.shipped.value)
        case (str(relation), int() | float() | str() as other) if relation in _MIRRORED:
            return bool(_apply(relation, option.shipped, Const(other)).value)
    return None


def over_options(m: Machine, value: Value, test: Callable[[Value], Guard]) -> Guard:
    return m.logic.any_of(m.logic.both(guard, test(option)) for guard, option in options_of(value))


def is_none(m: Machine, value: Value) -> Guard:
    if type(value) is Const:
        return TRUE if value.value is None else FALSE
    if type(value) is Choice:
        return over_options(m, value, lambda option: is_none(m, option))
    if type(value) is not Unknown or (value.kind and not value.default):
        return FALSE
    if value.tensor and value.tensor.storage.made_by in MOVES:
        return FALSE  # the result of `to` or the like
    return ask(m, value, "is None", value.default.value is None if value.default else None)


def truth(m: Machine, value: Value) -> Guard:
    match value:
        case Const():
            return TRUE if value.value else FALSE
        case Condition():
            return value.guard
        case Unknown() if counts.is_count(value):
            return m.logic.negate(counts.compare(m, "eq", value, 0))
        case Unknown() if _IS_EMPTY in value.members:
            return m.logic.negate(truth(m, value.members[_IS_EMPTY]))
        case Unknown():
            if value.default is not None and value.default.value is None:
                return m.logic.without(ask(m, value, "true"), is_none(m, value))
            return ask(m, value, "true", bool(value.default.value) if value.default else None)
        case Choice():
            return over_options(m, value, lambda option: truth(m, option))
        case Sequence() if value.kind != "iterator":
            note_use(m, value, "measure", None)
            is_filled_in_sight = all(guard != TRUE for guard, _ in value.items)
            is_sample = not value.items or type(value.items[0][1]) is Unknown
            if value.exact or not is_sample or (value.items and is_filled_in_sight):
                return m.logic.any_of(guard for guard, _ in value.items)
            return ask(m, value, "true")
        case Mapping():
            if value.exact:
                return m.logic.any_of(presence(m, slot) for slot in value.slots.values())
            return ask(m, value, "true")
        case Tensor():
            return ask(m, value, "true")
        case Instance(children=Sequence() | Mapping() as children):
            return truth(m, children)
        case Instance(cls=Class() as cls) if any(m.class_member(cls, n) for n in _TRUTH_METHODS):
            return m.fact((value, "true"), "usual")
        case External() if not value.name.startswith("torch.nn."):
            return FALSE if value.name == "typing.TYPE_CHECKING" else ask(m, value, "true")
    return TRUE


def length(m: Machine, container: Sequence | Mapping) -> Unknown:
    """The unknown length of a container. A test of it against zero agrees with its truth."""
    size = Unknown("number", doubtful=True)
    if isinstance(container, Mapping) or container.kind != "iterator":
        size.members[_IS_EMPTY] = Condition(m.logic.negate(truth(m, container)))
    return size


def presence(m: Machine, slot: Value | None) -> Guard:
    """The runs in which an attribute or a key exists."""
    if slot is None:
        return FALSE
    return m.logic.any_of(guard for guard, option in options_of(slot) if option is not ABSENT)


def compare(m: Machine, relation: str, left: Value, right: Value) -> Guard:
    if relation in ("ne", "is not", "not in"):
        opposite = {"ne": "eq", "is not": "is", "not in": "in"}[relation]
        return m.logic.negate(compare(m, opposite, left, right))
    if is_constant(right, None) and relation in ("is", "eq"):
        return is_none(m, left)
    if type(left) is Choice:
        return over_options(m, left, lambda option: compare(m, relation, option, right))
    if type(right) is Choice:
        return over_options(m, right, lambda option: compare(m, relation, left, option))
    if relation == "in":
        return _contains(m, right, left)
    is_identity = relation == "is"
    relation = "eq" if is_identity else relation
    if type(left) is Const and type(right) is Const:
        return TRUE if _apply(relation, left, right).value else FALSE
    if type(left) is Const:
        return compare(m, _MIRRORED[relation], right, left)
    if type(right) is Const:
        return _compare_with_constant(m, relation, left, right)
    if relation == "eq" and left is right:
        return TRUE
    if relation == "eq" and is_definite(left) and is_definite(right):
        return FALSE
    if not is_identity and relation == "eq" and (equal := _are_equal(m, left, right)) is not None:
        return equal
    left, right = _as_counted(left, right), _as_counted(right, left)
    usual = [side.default for side in (left, right) if type(side) is Unknown and side.default]
    if len(usual) == 2:
        return ask(m, left, (relation, right), bool(_apply(relation, *usual).value))
    subject, other = (right, left) if type(right) is Unknown and right.doubtful else (left, right)
    return ask(m, subject, (relation, other, subject is left))


def _are_equal(m: Machine, left: Value, right: Value) -> Guard | None:
    """Equality of containers of one kind, if one is empty or both hold known constants."""
    if not isinstance(left, Sequence | Mapping) or not isinstance(right, type(left)):
        return None
    if getattr(left, "kind", "") != getattr(right, "kind", ""):
        return None
    for one, other in ((left, right), (right, left)):
        if one.exact and not truth(m, one):
            return m.logic.negate(truth(m, other))
    if type(left) is not Sequence or type(right) is not Sequence or left.kind == "set":
        return None
    items = (*left.items, *right.items)
    if left.exact and right.exact and all(g == TRUE and type(v) is Const for g, v in items):
        return int([key_of(v) for _, v in left.items] == [key_of(v) for _, v in right.items])
    return None


def _as_counted(counter: Value, limit: Value) -> Value:
    """A hand-kept counter meets an unknown limit with the value of its first iteration.

    The test can then go either way, as it does when `enumerate` counts.
    """
    if type(counter) is not Unknown or not counter.doubtful or len(counter.operands) != 1:
        return counter
    first = counter.operands[0]
    is_open = type(limit) is Unknown and not (limit.doubtful or limit.default)
    if is_open and not getattr(first, "doubtful", False) and kind_of(first) == "number":
        return counter.members.setdefault("<first>", Unknown("number"))
    return counter


def is_definite(value: object) -> bool:
    """Whether a value, or a key, is equal to nothing but itself."""
    if type(value) is External:
        return value.name.startswith(("torch.nn.", "builtins."))
    return not isinstance(value, Value) or isinstance(value, Class | Function | Partial)


def _compare_with_constant(m: Machine, relation: str, left: Value, right: Const) -> Guard:
    if relation == "eq" and type(right.value) is bool and type(left) in (Unknown, Condition):
        return _agrees(m, truth(m, left), right.value)
    if type(left) is Condition and isinstance(right.value, int | float):
        if_true, if_false = (int(bool(_apply(relation, one, right).value)) for one in (YES, NO))
        return m.logic.choose(left.guard, if_true, if_false)
    if type(left) is not Unknown:
        is_open = isinstance(left, Tensor | External | Condition)
        return ask(m, left, (relation, right.value)) if is_open else FALSE
    if counts.is_count(left) and isinstance(right.value, int | float):
        if abs(right.value) < _LARGEST_NUMBER:
            return counts.compare(m, relation, left, right.value)
    if _IS_EMPTY in left.members and (relation, right.value) in _EMPTINESS_TESTS:
        return _agrees(m, truth(m, left), not _EMPTINESS_TESTS[relation, right.value])
    if left.is_index and right.value == 0:
        return TRUE if _apply(relation, Const(1), right).value else FALSE
    if relation in ("le", "ge"):
        return m.logic.negate(compare(m, "gt" if relation == "le" else "lt", left, right))
    question = (relation, right.value)
    usual = bool(_apply(relation, left.default, right).value) if left.default else None
    if relation != "eq":
        return ask(m, left, question, usual)
    if question not in left.members:
        # It equals at most one constant.
        earlier = [truth(m, known) for key, known in left.members.items() if _is_equality(key)]
        earlier += (truth(m, known) for known in _other_spellings(left, str(right.value)))
        equal = ask(m, left, question, usual)
        left.members[question] = Condition(m.logic.without(equal, m.logic.any_of(earlier)))
    return truth(m, left.members[question])


def _other_spellings(text: Unknown, wanted: str) -> Iterator[Value]:
    """The answers by which the same text, before or after `lower` or `upper`, is another word."""
    for twin in text.members.get(("lower",)), text.members.get(("upper",)), text.uncased:
        for key, known in twin.members.items() if type(twin) is Unknown else ():
            if type(key) is tuple and key[0] == "eq" and str(key[1]).lower() != wanted.lower():
                yield known


def _is_equality(key: object) -> bool:
    return type(key) is tuple and key[0] == "eq"


def key_of(value: Value) -> object:
    return value.value if type(value) is Const else value


def _contains(m: Machine, container: Value, item: Value) -> Guard:
    if type(container) is Instance and container.children:
        container = container.children
    if type(container) is Sequence and container.exact:
        return m.logic.any_of(
            m.logic.both(guard, compare(m, "eq", item, member)) for guard, member in container.items
        )
    if type(container) is Mapping and is_definite(key := key_of(settled(m, item))):
        if container.is_registry:
            m.register(container, key)
        if container.exact or key in container.slots:
            return presence(m, container.slots.get(key))
    usual = settled(m, container)
    if type(usual) is Const and type(item) is Const:
        answer = str(item.value) in str(usual.value)
        return int(answer) if usual is container else ask(m, container, ("in", item.value), answer)
    if type(item) is Unknown and item.doubtful:
        return ask(m, item, ("in", container))
    question = ("holds", key_of(item))
    holds = ask(m, container, question)
    if type(container) is Unknown and container.kind == "text" and type(item) is Const:
        container.members[question] = Condition(holds)  # for queries about what the text may be
    return holds


def _apply(name: str, *operands: Const) -> Const:
    values: list[Any] = [operand.value for operand in operands]
    is_text = str in map(type, values)
    if (is_text and name in ("mul", "mod")) or name in ("pow", "lshift"):
        if is_text or not all(
            isinstance(value, int | float) and abs(value) < 2048 for value in values
        ):
            return NONE
    try:
        result = getattr(operator, f"__{name}__")(*values)
    except (ArithmeticError, TypeError, ValueError):
        return NONE
    size = len(result) ** 8 if type(result) is str else abs(result)
    return NONE if type(result) is complex or size > _LARGEST_NUMBER else Const(result)


def calculate(name: str, *operands: Value) -> Value:
    """Arithmetic on numbers, text and values that nothing is known of."""
    if name == "mod":
        operands = _as_counted(*operands), operands[1]
    constants, is_default = [], False
    for value in operands:
        usual = value.default if type(value) is Unknown else value
        if type(usual) is Const:
            constants.append(usual)
            is_default = is_default or usual is not value
    if len(constants) == len(operands) and (result := _apply(name, *constants)) is not NONE:
        return changeable(result) if is_default else result
    kinds = set(map(kind_of, operands))
    is_text = "text" in kinds and name != "truediv"  # which gives a Path
    kind = "text" if is_text else "shape" if "shape" in kinds else ""
    doubtful = any_doubtful(operands)
    return Unknown("number" if kinds == {"number"} else kind, doubtful=doubtful, operands=operands)


def kind_of(value: Value) -> str:
    """What a plain Python value is: "number", "text" and so on, or "" if it may be anything."""
    if type(value) is Unknown:
        return value.kind
    if type(value) is Const:
        return "text" if type(value.value) is str else "" if value.value is None else "number"
    if (
        type(value) is Choice
        and len(kinds := {kind_of(option) for _, option in value.options}) == 1
    ):
        return kinds.pop()
    return "number" if type(value) is Condition else ""
