"""A flag that a walk over `modules()` sets. One item stands for all the parts of the model."""

from typing import Any

from torchlint.analysis.interpret import classes
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Condition, Const, Instance, Unknown, Value
from torchlint.analysis.semantics import conditions, networks, reflection
from torchlint.knowledge import operators


def set_flag(m: Machine, item: Unknown, name: str, value: Value) -> None:
    """Set it on each part that has it and passes the walk's tests."""
    whole = reflection.stands_for(item)
    is_flag = type(value) is Condition or type(conditions.constant(m, value)) is bool
    if not whole or not (is_flag or name == "inplace"):
        return
    for part in networks.modules_in(whole):
        networks.expose(m, part)
        facts = operators.layer(part.layer)
        slots: dict[Any, Value] = part.attributes
        old = slots.get(name)
        if facts and name in facts.defaults:
            slots, old = part.arguments, part.arguments.get(name) or Const(facts.defaults[name])
        if old is None:
            continue
        chosen = m.logic.assuming(m.path, _answers(m, item, part))
        if m.logic.overlap(chosen, part.born):
            slots[name] = m.merge([(chosen, value), (m.logic.without(part.born, chosen), old)])


def _answers(m: Machine, item: Unknown, part: Instance) -> Guard:
    """What the tests of the item's class and attributes come to for one part."""
    answers = TRUE
    for subject in (item, item.members.get("__class__")):
        for question, asked in subject.members.items() if type(subject) is Unknown else ():
            answer = _answer(m, part, question)
            if type(asked) is Condition and answer in (TRUE, FALSE):
                agrees = asked.guard if answer else m.logic.negate(asked.guard)
                answers = m.logic.both(answers, agrees)
    return answers


def _answer(m: Machine, part: Instance, question: object) -> Guard | None:
    match question:
        case ("isinstance", Value() as kind):
            return classes.is_instance(m, part, kind)
        case ("eq", Value() as kind, _) if conditions.is_definite(kind):
            return int(kind is (part.cls or m.external(part.layer)))
        case ("has", _, str(name)):
            facts = operators.layer(part.layer)
            return TRUE if name in part.attributes or (facts and name in facts.defaults) else None
    return None
