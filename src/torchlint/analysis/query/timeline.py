"""The journal as a training loop: what is zeroed, backpropagated and stepped, and in which turn."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.analysis.model.events import (
    Backward,
    E,
    Event,
    Invocation,
    Journal,
    Operation,
    Store,
    Turn,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    External,
    Function,
    Instance,
    Optimizer,
    Unknown,
    Value,
)
from torchlint.analysis.query.queries import alternatives, contents
from torchlint.analysis.semantics import networks
from torchlint.ir import nodes
from torchlint.knowledge import training


@dataclass(slots=True, eq=False)
class Step(Event):
    """An optimizer is stepped, by itself or by a gradient scaler."""

    optimizer: Value
    has_closure: bool


def receiver(call: Invocation) -> Value:
    """What a method is called on, or else what is called."""
    return call.callee.receiver if isinstance(call.callee, Builtin | Bound) else call.callee


def identity(value: Value) -> object:
    """What an unknown module shares with the result of its `to()`."""
    return (value.network or value) if type(value) is Unknown else value


def origin(value: Value | None) -> str:
    return value.origin if type(value) is Unknown else ""


def is_in_script(place: Place) -> bool:
    """Whether the top level leads here, so that no caller is out of sight."""
    return not isinstance(place.stack()[0].node, nodes.Function | nodes.Class)


def loaders_behind(value: Value) -> list[Unknown]:
    """The DataLoaders that a value is, or holds batches of."""
    return [
        holder
        for part in contents(value)
        for holder in networks.holders(part)
        if type(holder) is Unknown and holder.origin == training.DATA_LOADER
    ]


def _time(event: Event) -> int:
    return event.time


class Timeline:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.logic = journal, journal.logic

    @cached_property
    def calls_by_name(self) -> dict[str, list[Invocation]]:
        """A library function has its dotted name, and a method a dot and its name."""
        found = defaultdict(list)
        for call in self.journal.all(Invocation):
            callee = call.callee
            if type(callee) is External:
                found[callee.name].append(call)
            elif type(callee) is Builtin:
                found["." + callee.name].append(call)
            elif type(callee) is Bound:
                found["." + callee.function.node.name].append(call)
        return found

    def calls(self, *names: str) -> list[Invocation]:
        return sorted((c for name in names for c in self.calls_by_name.get(name, ())), key=_time)

    def operations(self, names: Iterable[str]) -> list[Operation]:
        wanted = set(names)
        return [event for event in self.journal.all(Operation) if event.name in wanted]

    def between(self, events: list[E], first: Event | None, last: Event | None) -> list[E]:
        """Those that can happen after one event and before another. None leaves that end open."""
        start = bisect_right(events, first.time, key=_time) if first else 0
        end = bisect_left(events, last.time, key=_time) if last else len(events)
        guard = self.logic.all_of(*(event.guard for event in (first, last) if event))
        return [event for event in events[start:end] if self.logic.both(guard, event.guard)]

    def next(self, events: list[E], after: Event) -> E | None:
        return next(iter(self.between(events, after, None)), None)

    def previous(self, events: list[E], before: Event) -> E | None:
        return next(reversed(self.between(events, None, before)), None)

    def within(self, events: list[E], turn: Turn) -> list[E]:
        start = bisect_right(events, turn.time, key=_time)
        return events[start : bisect_right(events, turn.end, key=_time)]

    def turns(self, event: Event) -> list[Turn]:
        """The turns that an event is inside of, outermost first."""
        return [turn for turn in self.journal.all(Turn) if turn.time < event.time <= turn.end]

    def turn(self, event: Event) -> Turn | None:
        return next(reversed(self.turns(event)), None)

    def repeating(self, first: Event, second: Event) -> Turn | None:
        """The turn of the second event, if the first is the same code in an earlier turn."""
        if [p.node for p in first.place.stack()] != [p.node for p in second.place.stack()]:
            return None
        for earlier, later in zip(self.turns(first), self.turns(second), strict=False):
            if earlier is not later:
                return later if earlier.place is later.place else None
        return None

    @cached_property
    def backwards(self) -> list[Backward]:
        return [event for event in self.journal.all(Backward) if event.kind == "backward"]

    @cached_property
    def zeroings(self) -> list[Invocation]:
        return self.calls(".zero_grad")

    @cached_property
    def gradient_stores(self) -> list[Store]:
        return [store for store in self.journal.all(Store) if store.name == "grad"]

    @cached_property
    def possible_steps(self) -> list[Invocation]:
        """The calls of `step` on anything but a scheduler."""
        calls = self.calls(".step", ".optimizer_step")
        return [call for call in calls if not training.SCHEDULER.fullmatch(origin(receiver(call)))]

    @cached_property
    def steps(self) -> list[Step]:
        """The steps of optimizers. Something unknown is one if it is zeroed too."""
        zeroed = {receiver(call) for call in self.zeroings}
        found = []
        for call in self.possible_steps:
            subject, given = receiver(call), call.call.values()
            if type(subject) is Optimizer or (type(subject) is Unknown and subject in zeroed):
                found.append(Step(call.place, call.guard, call.time, subject, bool(given)))
            elif given and type(given[0]) is Unknown and given[0] in zeroed:
                found.append(Step(call.place, call.guard, call.time, given[0], len(given) > 1))
        return found

    @cached_property
    def unseen(self) -> list[Invocation]:
        """The calls of code whose own calls are not in the journal, and that may do anything."""
        calls = self.journal.all(Invocation)
        sees_other_files = not all(call.place.frame.checked for call in calls)
        return [call for call in calls if _is_unseen(call, sees_other_files)]

    def is_handed_over(self, values: list[Value], first: Event | None, last: Event | None) -> bool:
        """Whether unseen code gets hold of one of the values between two events."""
        wanted = {identity(value) for value in values}
        return any(
            identity(part) in wanted
            for call in self.between(self.unseen, first, last)
            for part in _reachable(call)
        )


def modules_of(optimizer: Value) -> list[Value]:
    """The modules whose `parameters()` an optimizer was given."""
    parameters = optimizer.parameters if type(optimizer) is Optimizer else []
    return [tensor.storage.group for _, tensor in parameters if tensor.storage.group]


def _is_unseen(call: Invocation, sees_other_files: bool) -> bool:
    callee = call.callee.function if type(call.callee) is Bound else call.callee
    if type(callee) is Function:
        is_recorded = sees_other_files or callee.scope.module is call.place.module
        return not (call.place.is_followed and is_recorded)
    if type(callee) is External:
        name = callee.name
        return not (name.startswith(training.PASSIVE) or training.SCHEDULER.fullmatch(name))
    if type(callee) is Builtin:
        subject = callee.receiver
        return (
            type(subject) is Unknown
            and not (subject.kind or subject.origin.startswith(training.PASSIVE))
            and callee.name not in training.PASSIVE_METHODS
        )
    return type(callee) is Unknown


def _reachable(call: Invocation) -> Iterator[Value]:
    given = call.call.values()
    if type(call.callee) is Bound:
        given.append(call.callee.receiver)
    elif type(call.callee) is Unknown and type(call.callee.parent) is Instance:
        given.append(call.callee.parent)  # an inherited method
    for value in given:
        yield from contents(value)
        for option in alternatives(value):
            if isinstance(option, Instance | Unknown):
                held = option.attributes if isinstance(option, Instance) else option.members
                for member in held.values():
                    yield from alternatives(member)
