"""Match a call to the form of an operator that it takes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Const, Sequence, Unknown, Value, is_constant, options_of
from torchlint.analysis.semantics.autograd import known_tensor
from torchlint.analysis.semantics.conditions import constant, kind_of, settled
from torchlint.analysis.semantics.containers import exact_values
from torchlint.knowledge.operators import Constant, Form, Operator, Save, in_common


def bind(m: Machine, names: tuple[str, ...], call: Call) -> dict[str, Value]:
    """The arguments by name, the positional ones first. Only the last name may have a star."""
    positional, rest = call.positional, None
    if names and names[-1][0] == "*":
        names, rest = names[:-1], names[-1][1:]
    arguments = dict(zip(names, positional, strict=False))
    if call.keywords:
        arguments |= call.keywords | arguments
    for position in range(len(positional), len(names)) if call.unplaced else ():
        first = call.unplaced[0] if call.unplaced and position == 0 else Unknown()
        arguments.setdefault(names[position], first)
    if rest and (call.unplaced or len(positional) >= len(names)):
        arguments[rest] = m.sequence("tuple", positional[len(names) :] + (call.unplaced or []))
    return arguments


def select(
    m: Machine,
    forms: tuple[Form, ...],
    defaults: Mapping[str, Constant],
    call: Call,
    constructor: Mapping[str, Value] | None = None,
) -> tuple[Form, dict[str, Value]] | None:
    """The form that applies, or what all those that may apply have in common, and the arguments."""
    if forms and not forms[0].when:
        return forms[0], bind(m, forms[0].parameters, call)
    candidates: list[tuple[Form, dict[str, Value]]] = []
    for form in forms:
        arguments = bind(m, form.parameters, call)
        known = {**constructor, **arguments} if constructor and form.when else arguments
        answers = [
            _matches(m, known.get(name), name in defaults, defaults.get(name), wanted)
            for name, wanted in form.when.items()
        ]
        if False not in answers:
            candidates.append((form, arguments))
            if None not in answers:
                break
    if len(candidates) > 1:
        return _in_common([form for form, _ in candidates]), candidates[0][1]
    return candidates[0] if candidates else None


def _matches(
    m: Machine,
    value: Value | None,
    has_default: bool,
    default: Constant,
    wanted: tuple[Constant, ...],
) -> bool | None:
    value = value and settled(m, value)
    if value is None or is_constant(value, None):
        return (
            "<absent>" in wanted or (default if value is None and has_default else None) in wanted
        )
    if "<given>" in wanted:
        return True
    if type(value) is Const:
        return value.value in wanted or ("<number>" in wanted and kind_of(value) == "number")
    if all(known_tensor(option) for _, option in options_of(value)):
        return "<tensor>" in wanted
    if type(value) is Sequence or wanted == ("<absent>",):
        return False
    if kind_of(value) == "number" and ("<number>" in wanted or wanted == ("<tensor>",)):
        return "<number>" in wanted
    return None


def _in_common(forms: list[Form]) -> Form:
    first, *others = forms
    returns = {form.returns for form in forms}
    same_result = len(returns) == 1
    return replace(
        first,
        saves=tuple(filter(None, (_shared_save(save, others) for save in first.saves))),
        mutates=first.mutates if all(form.mutates == first.mutates for form in others) else (),
        returns=first.returns if same_result else "cast" if returns <= {"new", "same"} else "other",
        layout=first.layout if all(form.layout == first.layout for form in others) else "strided",
        single_use=all(form.single_use for form in forms),
        typing=in_common([form.typing for form in forms]),
    )


def _shared_save(save: Save, forms: list[Form]) -> Save | None:
    for form in forms:
        other = next((other for other in form.saves if other.tensor == save.tensor), None)
        if other is None:
            return None
        needed_by = tuple(name for name in save.needed_by if name in other.needed_by)
        save = Save(save.tensor, needed_by, save.only_contiguous or other.only_contiguous)
    return save


def einsum_call(m: Machine, operator: Operator, call: Call) -> Call:
    """The call with its operands unpacked, and its equation in the letters that the table uses."""
    equation, *operands = call.positional or [Unknown()]
    if len(operands) == 1:
        operands = exact_values(m, operands[0]) or operands
    written = constant(m, equation)
    if isinstance(written, str) and len(operands) == 2:
        known = (str(text) for form in operator.forms for text in form.when.get("equation", ()))
        equation = Const(
            next((text for text in known if _shape_of(text) == _shape_of(written)), written)
        )
    return call.passing([equation, *operands])


@cache
def _shape_of(equation: str) -> tuple[int | str, ...]:
    letters = equation.replace(" ", "")
    return tuple(letters.index(letter) if letter.isalpha() else letter for letter in letters)
