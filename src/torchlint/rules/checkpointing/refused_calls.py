"""Checkpointed calls that do not fit the signature of the function that they run."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Invocation, Journal, Segment
from torchlint.analysis.model.logic import Logic
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Bound, Function
from torchlint.analysis.query import callees
from torchlint.ir import nodes


@dataclass(frozen=True, slots=True)
class Refusal:
    function: Function
    reason: str  # such as "requires `size`"


def refusals(journal: Journal, segment: Segment) -> Iterator[Refusal]:
    """The refusals by the checkpointed function, or the one that it hands its `*args` on to."""
    if segment.is_hand_written:
        return
    for call in journal.during(Invocation, segment.time, segment.end):
        function = callees.function(call)
        if function and not function.node.decorators and _is_direct(call, segment):
            given = call.call
            if type(call.callee) is Bound:
                given = given.passing([call.callee.receiver, *given.positional])
            reason = _mismatch(function.node, given)
            if reason and _is_the_callee(journal.logic, segment, call):
                yield Refusal(function, reason)


def _is_the_callee(logic: Logic, segment: Segment, call: Invocation) -> bool:
    """Whoever changes one default to get to the segment may change the one that picks its layer."""
    holds = logic.must_happen if logic.is_usual(segment.guard) else logic.implies
    return holds(segment.guard, call.guard) and logic.can_happen(segment.guard)


def _is_direct(call: Invocation, segment: Segment) -> bool:
    place = call.place
    if place is segment.call.place:
        return True
    arguments = place.node.arguments if type(place.node) is nodes.Call else []
    is_handed_on = any(argument.keyword == "*" for argument in arguments)
    return is_handed_on and place.frame.called_at is segment.call.place


def _mismatch(function: nodes.Function, call: Call) -> str:
    """What Python would object to, where the arguments are known well enough to tell."""
    kinds = {parameter.kind for parameter in function.parameters}
    named = [parameter for parameter in function.parameters if parameter.kind in ("", "keyword")]
    filled = [parameter.name for parameter in named if not parameter.kind][: len(call.positional)]
    if len(call.positional) > len(filled) and "*" not in kinds:
        surplus = len(call.positional) - len(filled)
        return f"gets {surplus} argument{'s' * (surplus > 1)} too many"
    for keyword in call.keywords if "**" not in kinds else ():
        if keyword in filled:
            return f"already gets `{keyword}` by position"
        if keyword not in ("**", *(parameter.name for parameter in named)):
            return f"takes no `{keyword}=`"
    for parameter in named if not (call.unplaced or call.more_keywords) else ():
        if not parameter.default and parameter.name not in (*filled, *call.keywords):
            return f"also requires `{parameter.name}`"
    return ""
