"""What comes of asking a DataParallel replica for its parameters, of which it lists none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from torchlint.analysis.interpret import temporaries
from torchlint.analysis.model.events import (
    Event,
    Invocation,
    Journal,
    Operation,
    ParameterRead,
    ParameterUse,
    Write,
    frame_of,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import walk
from torchlint.analysis.model.values import External, Sequence, Value, is_constant
from torchlint.analysis.query import callees
from torchlint.analysis.query.statements import exits
from torchlint.analysis.semantics import tensors
from torchlint.ir import nodes
from torchlint.knowledge import operators

# Whether the code wants one parameter, a library's property that takes one, or all of them.
Wanted = Literal["first", "property", "all"]

_OUTCOMES: dict[str, tuple[Wanted, str]] = {
    "dtype": ("property", "StopIteration"),
    "device": ("property", "StopIteration"),
    "state_dict": ("all", "KeyError"),
    "get_parameter": ("all", "AttributeError"),
}
_CATCH_ALL = frozenset({"Exception", "BaseException"})
_PRODUCTS = frozenset({"mul", "multiply", "__mul__", "__rmul__"})


@dataclass(frozen=True, slots=True)
class EmptyRead:
    module: Value
    wanted: Wanted
    error: str  # what it raises, or "" if it silently finds nothing
    place: Place
    anchor: Place  # that place, or the call in the project that leads there

    @property
    def forward(self) -> Place | None:
        """Where the innermost forward leads to it."""
        frame = self.place.frame.forward
        return next((place for place in self.place.stack() if place.frame is frame), None)


def empty_reads(journal: Journal) -> Iterator[EmptyRead]:
    """The reads that go wrong in a replica, and for which the code is not prepared.

    One in another file counts only if the project's own forward leads there.
    """
    for reading in journal.all(ParameterRead):
        if any(map(_allows_for_none, reading.uses)) or not journal.logic.can_happen(reading.guard):
            continue
        wanted, error = _OUTCOMES.get(reading.member, ("all", ""))
        place, catching = reading.place, reading.catching
        if use := next(filter(_takes_one, reading.uses), None):
            wanted, catching = "first", use.catching
            if use.place and use.action != "loop":
                place = use.place
                error = (
                    "IndexError" if use.action == "index" else "" if use.others else "StopIteration"
                )
        elif (
            _counts_for_nothing(journal, reading)
            or _is_only_looped_over(journal, reading)
            or _is_used_only_under_an_option(journal, reading)
        ):
            continue
        anchor, forward = place.nearest_in_project(), place.frame.forward
        is_handled = error and not {error, *_CATCH_ALL}.isdisjoint(catching)
        if anchor and not is_handled and (place.in_project or (forward and forward.in_project)):
            yield EmptyRead(reading.module, wanted, error, place, anchor)


def _takes_one(use: ParameterUse) -> bool:
    return use.action in ("next", "index") or _search(use) is not None


def _allows_for_none(use: ParameterUse) -> bool:
    if use.action == "next":
        return any(map(tensors.are_tensors, use.others))
    if use.action == "chain":
        return not all(type(part) is Sequence and part.reading for part in use.others)
    if (loop := _search(use)) and use.place:
        function = use.place.function
        return bool(loop.otherwise) or not function or loop is not function.node.body[-1]
    return use.action == "measure"


def _search(use: ParameterUse) -> nodes.For | None:
    """The loop, if it stops at what it looks for."""
    loop = use.place and use.place.node
    return loop if type(loop) is nodes.For and exits(*loop.body) - {"continue"} else None


def _counts_for_nothing(journal: Journal, reading: ParameterRead) -> bool:
    """Whether the parameters are multiplied by zero, which only marks them as used for DDP."""
    leaf = reading.each.history.node if reading.each else None
    for product in journal.derived(_products_with_zero) if leaf else ():
        if product.time > reading.time:
            made = [operand.history.node for operand in product.operands]
            # Without grad, no graph shows where the other factor comes from.
            if not any(made) and product.place.frame.forward is reading.place.frame.forward:
                return True
            if leaf in walk(journal.logic, [(product.guard, node) for node in made if node]):
                return True
    return False


def _products_with_zero(journal: Journal) -> list[Operation]:
    return [
        product
        for product in journal.all(Operation)
        if product.name in _PRODUCTS
        and any(is_constant(factor, 0) for factor in product.arguments.values())
    ]


def _is_used_only_under_an_option(journal: Journal, reading: ParameterRead) -> bool:
    """Whether the parameters are handed to a helper that ignores them while the defaults hold."""
    events = [] if reading.uses else journal.derived(_takers)[reading]
    uses = [each for each in events if type(each) is Operation or not each.place.is_followed]
    return len(uses) < len(events) and not any(
        journal.logic.can_happen(reading.guard, use.guard) for use in uses
    )


def _takers(journal: Journal) -> dict[ParameterRead, list[Event]]:
    """The calls and operations that get what each reading gave."""
    found: dict[ParameterRead, list[Event]] = {each: [] for each in journal.all(ParameterRead)}
    by_item: dict[Value, ParameterRead] = {each.each: each for each in found if each.each}

    def note(event: Event, values: Iterable[Value]) -> None:
        for value in values:
            if reading := value.reading if type(value) is Sequence else by_item.get(value):
                found.get(reading, []).append(event)

    for call in journal.all(Invocation):
        note(call, [*call.call.values(), callees.receiver(call)])
    for operation in journal.all(Operation):
        note(operation, operation.operands)
    return found


def _is_only_looped_over(journal: Journal, reading: ParameterRead) -> bool:
    """Whether the loops over the parameters have no effect, so that a replica computes the same."""
    return bool(reading.uses) and all(_has_no_effect(journal, use) for use in reading.uses)


def _has_no_effect(journal: Journal, use: ParameterUse) -> bool:
    """The loop only computes with torch, and sets variables that nothing else reads."""
    place = use.place
    if not place or type(loop := place.node) is not nodes.For or not place.function:
        return False
    unread = temporaries.of_loops(place.function.node)[loop]
    if not all(
        type(statement) is nodes.Assign
        and all(type(name) is nodes.Name and name.name in unread for name in statement.targets)
        for statement in loop.body
    ):
        return False
    events: list[Event] = [
        *journal.by(Write, frame_of).get(place.frame, ()),
        *journal.by(Invocation, frame_of).get(place.frame, ()),
    ]
    return not any(
        event.time >= place.time
        and loop.body[0].start <= event.place.node.start < loop.end
        and not _is_operator_call(event)
        for event in events
    )


def _is_operator_call(event: Event) -> bool:
    callee = event.callee if type(event) is Invocation else None
    return type(callee) is External and operators.operator(callee.name) is not None
