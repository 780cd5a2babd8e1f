"""What the interpreter records. Rules are queries over these."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from operator import attrgetter, itemgetter
from sys import maxsize
from typing import Any, TypeVar, cast

from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import Guard, Logic
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Class,
    Edges,
    Function,
    GraphNode,
    Instance,
    Restriction,
    Sequence,
    Storage,
    Tensor,
    Unknown,
    Value,
)
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule


@dataclass(slots=True, eq=False, repr=False)
class Event:
    place: Place
    guard: Guard  # the runs in which it happens
    time: int


@dataclass(slots=True, eq=False, repr=False)
class Write(Event):
    """A version counter goes up."""

    tensor: Tensor
    operation: str
    grad: Guard  # the grad mode
    on_leaf: Guard  # the tensor is a leaf that requires grad, or a view of one
    is_tracked: Guard  # the tensor or what is written to it requires grad
    # It is in a function that nothing in sight calls, and so perhaps under no_grad.
    is_speculative: bool
    variables: dict[object, Value]  # the locals at that moment, in the project
    by: Value | None = None  # the optimizer or the in-place layer
    in_backward_of: FunctionApply | None = None
    # The locals of each caller that the tensor was passed down from, innermost first.
    callers_variables: list[dict[object, Value]] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class ItemStore(Event):
    """The project assigns to an item of an unseen layer's result, which may be a tensor."""


@dataclass(slots=True, eq=False, repr=False)
class InferenceUse(Event):
    """A tensor that was made in inference mode is saved for backward, or written to, outside it."""

    storage: Storage
    is_write: bool


@dataclass(slots=True, eq=False, repr=False)
class StaleView(Event):
    """A view that may not be written to is used after a write to its base."""

    restriction: Restriction
    write: Write


@dataclass(slots=True, eq=False, repr=False)
class Backward(Event):
    """`backward()`, `autograd.grad`, or the one that is assumed to follow a forward."""

    kind: str  # "backward", "grad", "assumed", or "framework" for one that a trainer is sure to run
    roots: Edges
    frees: Guard
    inputs: list[GraphNode] | None = None  # it goes only as far as these; empty if they are unknown
    # For an assumed one, the method that is taken to be trained although nothing shows it.
    presumed: Function | None = None


@dataclass(slots=True, eq=False, repr=False)
class Operation(Event):
    """A torch operator or layer, called from the project."""

    name: str
    arguments: dict[str, Value]
    operands: list[Tensor]
    grad: Guard  # the grad mode


@dataclass(slots=True, eq=False, repr=False)
class Invocation(Event):
    """A call of anything but a tensor's method."""

    callee: Value
    call: Call
    segment: Segment | None
    grad: Guard  # the grad mode


@dataclass(slots=True, eq=False, repr=False)
class Discarded(Event):
    """The project drops the result of a call."""


@dataclass(slots=True, eq=False, repr=False)
class Iteration(Event):
    """One iteration of a `for` or `while` loop. Those of one run of a loop share their place."""

    source: Value | None  # what a `for` loops over
    end: int = 0
    variables: dict[object, Value] | None = None  # the locals at its end, if it ran a backward


@dataclass(slots=True, eq=False, repr=False)
class Store(Event):
    owner: Value
    name: str
    value: Value
    previous: Value | None
    is_registered: bool = False  # by register_buffer and the like
    earlier: Store | None = None  # to the same attribute


@dataclass(slots=True, eq=False, repr=False)
class Load(Event):
    """An attribute of an instance is read, outside its constructor."""

    owner: Instance
    name: str
    value: Value
    store: Store | None  # what put it there
    is_caught: bool  # it is inside a `try` with handlers


@dataclass(slots=True, eq=False, repr=False)
class NoteRead(Event):
    """A Python attribute that code has put on a parameter or a buffer is read."""

    store: Store
    is_caught: bool  # it is inside a `try` with handlers


@dataclass(slots=True, eq=False, repr=False)
class Configured(Event):
    """A program has read its configuration."""

    files: list[tuple[Guard, str]]  # each path, with the runs that read it


@dataclass(slots=True, eq=False, repr=False)
class FieldRead(Event):
    """An item of a named tuple is read by name."""

    owner: Sequence


@dataclass(slots=True, eq=False, repr=False)
class ParameterUse:
    """Something that is done with the result of `parameters()`."""

    action: str  # "next", "index", "loop", "measure" (its length or its truth) or "chain"
    place: Place | None
    catching: tuple[str, ...]
    others: tuple[Value, ...]  # the default of `next`, or what it is chained with


@dataclass(slots=True, eq=False, repr=False)
class ParameterRead(Event):
    """A module that a running forward belongs to is asked for its parameters."""

    module: Value
    member: str  # the method or property, such as "parameters", "state_dict" or "dtype"
    catching: tuple[str, ...]  # the exceptions that are handled at that moment
    each: Tensor | None = None  # what stands for each of the parameters
    uses: list[ParameterUse] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Capture(Event):
    """A checkpointed closure reads a variable of an enclosing function."""

    name: str
    value: Value
    rebindings: list[tuple[Event, Value]] = field(default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class Effect(Event):
    """Something that a checkpointed function does, and will do again in backward."""

    kind: str  # "take", "add", "read", "dropout", "generator", "random", "seed" or "statistics"
    target: Value | None


@dataclass(slots=True, eq=False, repr=False)
class Segment(Event):
    """A call of `checkpoint`. Whatever has a time from `time` to `end` happened inside it."""

    api: str
    function: Value
    call: Call  # as written
    arguments: Call  # as the function gets them
    reentrant: bool | None  # None if unknown
    grad: Guard
    end: int = 0
    result: Value | None = None
    inputs: list[tuple[Guard, Tensor]] = field(default_factory=list)
    input_needs_grad: Guard = 0
    input_is_uncertain: bool = False
    # Between the inputs and the function, and between the function and its outputs.
    input_nodes: list[GraphNode] = field(default_factory=list)
    output_nodes: list[GraphNode] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    keeps_random_state: bool = True
    # Its backward takes the gradients of its arguments alone, with `autograd.grad`.
    drops_hidden_inputs: bool = False

    @property
    def is_hand_written(self) -> bool:
        return self.api == "function"

    def holds(self, time: int) -> bool:
        return self.time <= time <= self.end


@dataclass(slots=True, eq=False, repr=False)
class FunctionApply(Event):
    """A custom autograd Function runs."""

    cls: Class
    segment: Segment | None
    node: GraphNode | None = None
    saved: list[tuple[Event, Call]] = field(default_factory=list)
    dirty: list[Value] = field(default_factory=list)
    unpackings: list[Event] = field(default_factory=list)
    inner_backwards: list[str] = field(default_factory=list)  # the kinds that its backward runs


@dataclass(slots=True, eq=False, repr=False)
class Definition(Event):
    """A class of the entry's file, and an instance made with default arguments."""

    cls: Class
    instance: Instance


@dataclass(slots=True, eq=False, repr=False)
class Serialization(Event):
    """`torch.save` writes a value, whose dicts are copied as they are at that moment."""

    value: Value
    file: Value | None


T = TypeVar("T")
E = TypeVar("E", bound=Event)
Key = TypeVar("Key", bound=Hashable)
Span = tuple[int, int]  # from one time until before another


def grouped(events: Iterable[E], key: Callable[[E], Key]) -> defaultdict[Key, list[E]]:
    found: defaultdict[Key, list[E]] = defaultdict(list)
    for event in events:
        found[key(event)].append(event)
    return found


def place_of(event: Event) -> Place:
    return event.place


def node_of(event: Event) -> nodes.Node:
    return event.place.node


def frame_of(event: Event) -> Frame:
    return event.place.frame


time_of: Callable[[Event], int] = attrgetter("time")


class Journal:
    """The events of one file's analysis, in order of time."""

    def __init__(self) -> None:
        self.logic = Logic()
        self.training = self.logic.training
        self.cut_offs: dict[nodes.Node, str] = {}  # the entries that lost precision, and why
        # When each entry began, and when the first on its machine did, whose state it starts from.
        self.entry_times: list[tuple[int, int]] = []
        self.losses_in_entries = 0  # any further loss of the logic is that of a query
        # What was asked about each unknown value, and the runs in which the answer is yes.
        self.questions: defaultdict[Unknown, dict[object, Guard]] = defaultdict(dict)
        self.modules: dict[LoadedModule, None] = {}  # those that an entry has looked into
        self._events: defaultdict[type, list[Any]] = defaultdict(list)
        self._indexes: dict[object, dict[Any, list[Any]]] = {}
        self._derived: dict[object, object] = {}

    @cached_property
    def size(self) -> int:
        """How many events a finished journal has."""
        return sum(map(len, self._events.values()))

    def add(self, event: E) -> E:
        self._events[type(event)].append(event)
        return event

    def all(self, kind: type[E]) -> list[E]:
        """The events of a kind. A query is charged for each."""
        self.logic.spend(len(self._events[kind]))
        return self._events[kind]

    def by(self, kind: type[E], key: Callable[[E], Key]) -> Mapping[Key, list[E]]:
        """The events of a finished journal, grouped once for each kind and function."""
        if (kind, key) not in self._indexes:
            self._indexes[kind, key] = dict(grouped(self.all(kind), key))
        return self._indexes[kind, key]

    def derived(self, build: Callable[[Journal], T]) -> T:
        """What a function works out from a finished journal, which it does only once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return cast(T, self._derived[build])

    def during(self, kind: type[E], start: int, end: int) -> list[E]:
        """The events from one time to another, both included."""
        events = self._events[kind]
        first, last = (
            bisect_left(events, start, key=time_of),
            bisect_right(events, end, key=time_of),
        )
        self.logic.spend(max(last - first, 0))
        return events[first:last]

    def around(self, kind: type[E], time: int) -> list[E]:
        """The events of the entries that can be in one run with what happens at a time."""
        spans = self.spans_around(time)
        return [event for start, end in spans for event in self.during(kind, start, end - 1)]

    def spans_around(self, time: int) -> list[Span]:
        """The times of those entries."""
        times = self.entry_times
        start, first = times[bisect_right(times, time, key=itemgetter(0)) - 1]
        spans = self._spans_by_machine[first]
        if start == first:  # a constructor, which any method may follow
            return spans
        return [spans[0], spans[bisect_left(spans, start, key=itemgetter(0))]]

    @cached_property
    def _spans_by_machine(self) -> dict[int, list[Span]]:
        found = defaultdict(list)
        for (start, first), (end, _) in pairwise([*self.entry_times, (maxsize, 0)]):
            found[first].append((start, end))
        return found

    def since(self, time: int, kind: type[E]) -> Iterator[E]:
        """The events of a kind from that time on, newest first."""
        events: list[E] = self._events[kind]
        return reversed(events[bisect_left(events, time, key=time_of) :])

    def forget_since(self, time: int) -> None:
        for events in self._events.values():
            while events and events[-1].time >= time:
                events.pop()
