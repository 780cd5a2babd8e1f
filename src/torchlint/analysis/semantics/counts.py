"""Whole numbers that stay the same throughout a run, such as the number of GPUs.

Every test of one is put in terms of "it exceeds n", so that `> 1`, `>= 2` and `== 1` agree.
"""

import math

from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Condition, Unknown
from torchlint.knowledge.names import CONSTANT_NUMBERS


def is_count(value: Unknown) -> bool:
    return value.origin in CONSTANT_NUMBERS and value.kind == "number"


def compare(m: Machine, relation: str, count: Unknown, bound: float) -> Guard:
    above = _exceeds(m, count, math.floor(bound))
    if relation in ("gt", "le"):
        return above if relation == "gt" else m.logic.negate(above)
    at_least = _exceeds(m, count, math.ceil(bound) - 1)
    if relation in ("ge", "lt"):
        return at_least if relation == "ge" else m.logic.negate(at_least)
    return m.logic.without(at_least, above)


def _exceeds(m: Machine, count: Unknown, bound: int) -> Guard:
    if bound < 0:
        return TRUE
    known = {
        key: answer.guard
        for key, answer in count.members.items()
        if type(key) is int and type(answer) is Condition
    }
    if bound not in known:
        lower = known.get(max((key for key in known if key < bound), default=-1), TRUE)
        higher = known.get(min((key for key in known if key > bound), default=-1), FALSE)
        known[bound] = m.logic.either(higher, m.logic.both(lower, m.logic.atom()))
        count.members[bound] = Condition(known[bound])
        m.journal.questions[count]["gt", bound] = known[bound]
    return known[bound]
