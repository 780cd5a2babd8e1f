"""The journal in order of time: what is called, what comes before what, and in which loop.

Every list of events here is sorted, and each question is a look-up or a bisection.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import merge
from sys import maxsize

from torchlint.analysis.model.events import (
    E,
    Event,
    Invocation,
    Iteration,
    Journal,
    Operation,
    grouped,
    place_of,
    time_of,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Unknown,
    Value,
    any_doubtful,
)
from torchlint.analysis.query import callees
from torchlint.analysis.query.queries import contents, identity, with_parents


def origin(value: Value | None) -> str:
    return value.origin if type(value) is Unknown else ""


def varies_with(value: Value, iteration: Iteration) -> bool:
    """Whether a value may be another object in each iteration, as a loop's item is."""
    items = set(contents(iteration.source)) if iteration.source else set()
    return any(parent in items or _stands_for_many(parent) for parent in with_parents(value))


def _stands_for_many(value: Value) -> bool:
    if type(value) is not Unknown or value.doubtful:
        return type(value) is Unknown
    members = value.parent.members if type(value.parent) is Unknown else {}
    keys = (key for key, member in members.items() if member is value and type(key) is tuple)
    return any(map(any_doubtful, keys))


def anchor_of(place: Place, *others: Place) -> Place | None:
    """Where to report a fault in the order of these places, unless it is another file's."""
    anchor = place.beside(*others)
    is_own = anchor.stack()[0].in_project or all(
        any(anchor.shares_call_with(caller) for caller in other.stack()) for other in others
    )
    return anchor if anchor.in_project and is_own else None


def _receiver(call: Invocation) -> object:
    return identity(callees.receiver(call))


def _operator(operation: Operation) -> str:
    return operation.name


class Chronology:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.logic = journal, journal.logic
        self._invocations, self._iterations = journal.all(Invocation), journal.all(Iteration)
        self._calls: dict[tuple[str, ...], list[Invocation]] = {}
        self._by_receiver: dict[str, dict[object, list[Invocation]]] = {}

    # Calls

    def calls(self, *names: str) -> list[Invocation]:
        """A library function has its dotted name, and a method a dot and its name."""
        if names not in self._calls:
            self._calls[names] = callees.calls(self.journal, *names)
        return self._calls[names]

    def calls_of(self, callee: Value) -> list[Invocation]:
        """The calls of a module, or of anything else that is called itself."""
        return callees.calls_of(self.journal, callee)

    def calls_on(self, subject: Value, *names: str) -> list[Invocation]:
        """The calls of these methods, each with its dot, on one value."""
        for name in names:
            if name not in self._by_receiver:
                self._by_receiver[name] = grouped(self.calls(name), _receiver)
        groups = [self._by_receiver[name].get(identity(subject), []) for name in names]
        return groups[0] if len(groups) == 1 else list(merge(*groups, key=time_of))

    def calls_at(self, place: Place) -> list[Invocation]:
        """What one execution of a call turned out to call."""
        return self.journal.by(Invocation, place_of).get(place, [])

    def calls_under(self, outer: Invocation) -> Iterator[Invocation]:
        """A call, and those that it makes, directly or not."""
        calls = self._invocations
        for index in range(bisect_left(calls, outer.time, key=time_of), len(calls)):
            stack = calls[index].place.stack()
            if outer.place in stack:
                yield calls[index]
            elif stack[0].frame is outer.place.stack()[0].frame and calls[index].time > outer.time:
                if not calls[index].place.in_constructor:  # those run when they are first needed
                    return

    def operations(self, names: Iterable[str]) -> list[Operation]:
        by_name = self.journal.by(Operation, _operator)
        return list(merge(*(by_name.get(name, ()) for name in sorted(set(names))), key=time_of))

    # Order

    def each_between(
        self, events: list[E], first: Event | None, last: Event | None, latest_first: bool = False
    ) -> Iterator[E]:
        """The events that can happen after one and before another. None leaves an end open."""
        ends = [event for event in (first, last) if event]
        spans = self.journal.spans_around(ends[-1].time) if ends and events else [(0, maxsize)]
        for since, until in reversed(spans) if latest_first else spans:
            start = bisect_left(events, max(since, first.time + 1) if first else since, key=time_of)
            end = bisect_left(events, min(until, last.time) if last else until, key=time_of)
            if start < end:
                guard = self.logic.all_of(*(event.guard for event in ends))
                # Blurred ends may seem to meet only in runs that do not exist, and lack all else.
                is_blurred = self.logic.is_blurred(guard)
                for index in reversed(range(start, end)) if latest_first else range(start, end):
                    if is_blurred or self.logic.overlap(guard, events[index].guard):
                        yield events[index]

    def between(self, events: list[E], first: Event | None, last: Event | None) -> list[E]:
        return list(self.each_between(events, first, last))

    def next(self, events: list[E], after: Event | None, before: Event | None = None) -> E | None:
        return next(self.each_between(events, after, before), None)

    def firsts(self, events: list[E], after: Event) -> Iterator[E]:
        """The events that are the next in some run."""
        waiting = after.guard
        for event in self.each_between(events, after, None):
            if self.logic.overlap(waiting, event.guard):
                yield event
                if not (waiting := self.logic.without(waiting, event.guard)):
                    return

    def previous(self, events: list[E], before: Event) -> E | None:
        return next(self.each_between(events, None, before, latest_first=True), None)

    # Loops

    def within(self, events: list[E], iteration: Iteration) -> list[E]:
        start = bisect_right(events, iteration.time, key=time_of)
        return events[start : bisect_right(events, iteration.end, key=time_of)]

    def iteration(self, event: Event) -> Iteration | None:
        """The innermost iteration that an event is inside of."""
        iterations = self._iterations
        index = bisect_left(iterations, event.time, key=time_of)
        iteration = iterations[index - 1] if index else None
        while iteration and iteration.end < event.time:
            iteration = self._outer_iterations[iteration]
        return iteration

    def iterations(self, event: Event) -> list[Iteration]:
        """The iterations that an event is inside of, outermost first."""
        found, iteration = [], self.iteration(event)
        while iteration:
            found.append(iteration)
            iteration = self._outer_iterations[iteration]
        return found[::-1]

    def iterations_of_loop(self, iteration: Iteration) -> list[Iteration]:
        return self._iterations_by_loop[iteration.place]

    def repeating(self, first: Event, second: Event) -> Iteration | None:
        """The iteration of the second event, if the first is the same code in an earlier one."""
        if [p.node for p in first.place.stack()] != [p.node for p in second.place.stack()]:
            return None
        for earlier, later in zip(self.iterations(first), self.iterations(second), strict=False):
            if earlier is not later:
                return later if earlier.place is later.place else None
        return None

    @cached_property
    def _outer_iterations(self) -> dict[Iteration, Iteration | None]:
        found: dict[Iteration, Iteration | None] = {}
        outer = None
        for iteration in self._iterations:
            while outer and outer.end < iteration.time:
                outer = found[outer]
            found[iteration], outer = outer, iteration
        return found

    @cached_property
    def _iterations_by_loop(self) -> dict[Place, list[Iteration]]:
        return grouped(self._iterations, lambda iteration: iteration.place)
