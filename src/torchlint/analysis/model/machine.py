"""The interpreter's state, and how values live under guards.

Both arms of a branch run one after the other on the same state. `path` is the guard of the code
that is running: a store keeps the old value for the other runs, and a load drops what cannot be.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from torchlint.analysis.model.budget import Budget, FileBudget
from torchlint.analysis.model.events import Effect, FunctionApply, Journal, Segment
from torchlint.analysis.model.frames import Frame, Scope
from torchlint.analysis.model.logic import TRUE, Guard, Logic, Standing
from torchlint.analysis.model.placement import NO_REGION, Region
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Choice,
    Class,
    Condition,
    Const,
    External,
    Instance,
    Mapping,
    Options,
    Sequence,
    Unknown,
    Value,
)
from torchlint.ir import nodes
from torchlint.knowledge.names import WRAPPERS, canonical
from torchlint.project.modules import LoadedModule, Project

MOST_OPTIONS = 6
_HEAVIEST_GUARD = 192
T = TypeVar("T")
State = tuple[Frame, Guard, Guard, Segment | None, int, tuple[str, ...], Region, bool]


def _is_plain(value: Value) -> bool:
    return type(value) is Unknown and bool(value.kind) and not value.default


def _is_blank(value: Value) -> bool:
    """Whether a value is data of which next to nothing is known."""
    if type(value) is not Unknown:
        return type(value) is Condition
    return not (
        value.default
        or value.network
        or value.origin.startswith("torch")
        or (value.tensor and (value.tensor.history.node or value.tensor.storage.is_tensor))
    )


def _is_wrapper(value: Value) -> bool:
    return type(value) is Instance and value.layer in WRAPPERS


def _is_number(value: Value) -> bool:
    if type(value) is Const:
        return type(value.value) in (int, float)
    return type(value) is Unknown and value.kind == "number"


@dataclass(slots=True, eq=False, repr=False)
class Machine(ABC):
    module: LoadedModule
    project: Project
    journal: Journal
    logic: Logic = field(init=False)
    frame: Frame = field(init=False)
    budget: Budget = field(init=False)
    file_budget: FileBudget = field(default_factory=FileBudget)
    started: int = 0  # when its first entry began
    clock: int = 0
    path: Guard = TRUE
    grad: Guard = TRUE
    region: Region = NO_REGION
    is_speculative: bool = False
    catching: tuple[str, ...] = ()
    segment: Segment | None = None
    in_backward_of: FunctionApply | None = None
    # When the innermost loop began whose iterations are only sampled; 0 outside any.
    sampled_since: int = 0
    repeats: int = 1  # how often the loops around it run the current code
    is_repeating: bool = False  # some loop around the current code is past its first sample
    # This gives the result of a layer without running it, if it can.
    step_over: Callable[[Instance, Call], Value | None] | None = None
    on_instance: Callable[[Instance], None] | None = None
    sought: set[tuple[Mapping, str]] = field(default_factory=set)  # in registries
    module_scopes: dict[LoadedModule, Scope] = field(default_factory=dict)
    contexts: dict[Instance, FunctionApply] = field(default_factory=dict)  # of custom Functions
    zeroed: dict[Unknown, int] = field(default_factory=dict)  # when, for each unknown optimizer
    visited: set[nodes.Function] = field(default_factory=set)  # those that have run
    texts: dict[object, Unknown] = field(default_factory=dict)  # f-strings, by their parts
    answers: dict[object, Unknown] = field(default_factory=dict)  # of functions that never vary
    # By calls that are not followed.
    assignments: dict[object, set[str] | None] = field(default_factory=dict)
    _facts: dict[object, Guard] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.logic = self.journal.logic
        self.frame = Frame(Scope(self.module, None, TRUE, 0), in_project=True)
        self.budget = Budget(self.logic)

    @abstractmethod
    def evaluate(self, node: nodes.Node) -> Value: ...

    @abstractmethod
    def execute(self, body: list[nodes.Node]) -> None: ...

    @abstractmethod
    def call(self, callee: Value, call: Call, /) -> Value: ...

    @abstractmethod
    def call_method(self, receiver: Value, name: str, call: Call, /) -> Value: ...

    @abstractmethod
    def call_installed(self, name: str, call: Call, /) -> Value | None:
        """Run an installed library's own code for a dotted name, if that is in sight."""

    @abstractmethod
    def attribute(self, owner: Value, name: str, node: nodes.Node) -> Value: ...

    @abstractmethod
    def class_member(self, cls: Class, name: str, /) -> Value | None:
        """What the project's own classes define under a name, in the order of look-up."""

    @abstractmethod
    def scope_of(self, module: LoadedModule, /) -> Scope: ...

    @abstractmethod
    def iterate(self, value: Value, node: nodes.Node) -> Sequence: ...

    @abstractmethod
    def build(self, instance: Instance) -> None: ...

    @abstractmethod
    def register(self, table: Mapping, key: object, /) -> None:
        """Run the decorator that puts a key into a registry, if there is one."""

    @abstractmethod
    def stand_in(self, options: Options, /) -> Unknown:
        """One value for options that are too many to keep apart."""

    @abstractmethod
    def knows(self, name: str) -> bool:
        """Whether a library has something of this dotted name, as far as the analysis can tell."""

    def is_project_module(self, module: LoadedModule) -> bool:
        """Whether a module is the project's, and not an installed library's."""
        return module is self.module or not self.project.library_of(module)

    @property
    def in_own_code(self) -> bool:
        """Whether the code that runs is in the entry's file, or is inherited by a class there."""
        frame = self.frame
        return frame.is_own or (frame.in_project and frame.scope.module is self.module)

    def snapshot(self) -> State:
        return (
            self.frame, self.path, self.grad, self.segment, self.sampled_since, self.catching,
            self.region, self.is_repeating,
        )  # fmt: skip

    def restore(self, state: State) -> None:
        (
            self.frame, self.path, self.grad, self.segment, self.sampled_since, self.catching,
            self.region, self.is_repeating,
        ) = state  # fmt: skip

    def spend(self, steps: int) -> None:
        self.budget.spend(steps, not self.in_own_code)

    def cut_file_off(self, reason: str) -> None:
        """Count one cut-off for the whole file, for a limit that many of its entries may meet."""
        self.journal.cut_offs.setdefault(self.module.ir, reason)

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def here(self, node: nodes.Node) -> Place:
        self.clock += 1
        return Place(self.frame, node, self.clock, self.path)

    @staticmethod
    @cache
    def external(name: str) -> External:
        """It has no state, so one value serves every entry."""
        usual = canonical(name)
        return External(name) if usual == name else Machine.external(usual)

    def fact(self, key: object, standing: Standing = "free") -> Guard:
        """The atom for a question, the same each time that it is asked."""
        guard = self._facts.get(key)
        if guard is None:
            guard = self._facts[key] = self.logic.atom(standing)
        return guard

    def note_effect(self, kind: str, place: Place, target: Value | None = None) -> None:
        if self.segment:
            self.segment.effects.append(Effect(place, self.path, self.tick(), kind, target))

    def possible(self, guard: Guard) -> bool:
        return guard == TRUE or self.logic.overlap(self.path, guard)

    def certain(self, guard: Guard) -> bool:
        return guard == TRUE or self.logic.implies(self.path, guard)

    def narrow(self, value: Value) -> Value:
        """The value without the options that the current path rules out."""
        if type(value) is not Choice:
            return value
        overlap, path = self.logic.overlap, self.path
        live = [option for option in value.options if overlap(path, option[0])]
        if len(live) == 1:
            return live[0][1]
        if len(live) == len(value.options):
            return value
        return Choice(live) if live else Unknown()

    def merge(self, options: Options) -> Value:
        if len(options) == 1:
            return options[0][1]
        if len(options) == 2 and options[0][1] is options[1][1]:
            return options[0][1]
        flat = self._flatten(options)
        if len(flat) == 1:
            return flat[0][1]
        return self._lightened(Choice(flat)) if flat else Unknown()

    def one_of(self, values: list[Value]) -> Options:
        """Options of which the analysis cannot tell which a run has."""
        remaining, options = TRUE, []
        for value in values[:-1]:
            chosen = self.logic.atom("doubtful")
            options.append((self.logic.both(remaining, chosen), value))
            remaining = self.logic.without(remaining, chosen)
        return [*options, (remaining, values[-1])]

    def _lightened(self, value: Value) -> Value:
        """A choice without its guards, once they weigh more than they could decide."""
        if type(value) is Choice:
            weights = self.logic.weights
            heaviest = _HEAVIEST_GUARD + 2 * weights[self.path]
            if any(weights[guard] > heaviest for guard, _ in value.options):
                return Choice(self.one_of([option for _, option in value.options]))
        return value

    def _flatten(self, options: Options) -> Options:
        logic = self.logic
        merged: dict[object, tuple[Guard, Value]] = {}
        for outer, value in options:
            for inner, option in value.options if type(value) is Choice else ((TRUE, value),):
                guard = logic.both(outer, inner)
                if guard:
                    key: object = option
                    if type(option) is Const and option.value is not None:
                        key = (type(option.value), option.value)
                    if key in merged:
                        guard = logic.either(guard, merged[key][0])
                    merged[key] = (guard, option)
        flat = list(merged.values())
        if len(flat) > 1 and all(
            map(
                _is_number if len(flat) > 2 else _is_plain, values := [option for _, option in flat]
            )
        ):
            # Telling these apart would multiply guards and decide next to nothing.
            kinds = {getattr(option, "kind", "number") for option in values}
            doubtful = any(getattr(option, "doubtful", False) for option in values)
            either = Unknown(kinds.pop() if len(kinds) == 1 else "", doubtful=doubtful)
            return [(logic.any_of(guard for guard, _ in flat), either)]
        if len(flat) > 2 and len(blanks := [o for o in flat if _is_blank(o[1])]) > 2:
            blank = (logic.any_of(guard for guard, _ in blanks), Unknown(doubtful=True))
            flat = [*(option for option in flat if not _is_blank(option[1])), blank]
        if len(flat) > MOST_OPTIONS:
            # None stays apart, so that a test for it still tells the runs that have a value.
            # So does a wrapper, since it is not like the models beside it.
            flat.sort(key=lambda option: option[1] is not NONE and not _is_wrapper(option[1]))
            rest = flat[MOST_OPTIONS - 1 :]
            flat[MOST_OPTIONS - 1 :] = [(logic.any_of(g for g, _ in rest), self.stand_in(rest))]
        return flat

    def store(self, slots: dict[object, Value], key: object, value: Value, born: Guard) -> None:
        """Set a slot of something that is in use under `born`, for the current path alone."""
        if born == self.path or not (elsewhere := self.logic.without(born, self.path)):
            slots[key] = value
            return
        options: Options = [(self.path, value)]
        if key in slots:
            options.append((elsewhere, self._lightened(slots[key])))
        slots[key] = Choice(self._flatten(options))

    def spread(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply an action to each option of a value, under that option's guard."""
        if type(value) is not Choice:
            return action(value)
        path, results = self.path, []
        for guard, option in value.options:
            self.path = self.logic.both(path, guard)
            if self.path:
                results.append((guard, action(option)))
        self.path = path
        return self.merge(results)

    def cases(self, options: Iterable[tuple[Guard, T]]) -> Iterator[T]:
        """Each option that can occur, with the path narrowed to it while the caller handles it."""
        path = self.path
        for guard, option in options:
            self.path = self.logic.both(path, guard)
            if self.path:
                yield option
        self.path = path

    def branch(
        self, test: Guard, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        if test <= TRUE:
            return then() if test else otherwise()
        path, results = self.path, []
        for guard, action in ((test, then), (self.logic.negate(test), otherwise)):
            self.path = self.logic.both(path, guard)
            if self.path:
                results.append((guard, action()))
        self.path = path
        return self.merge(results)

    def sequence(self, kind: str, values: list[Value], exact: bool = True) -> Sequence:
        return Sequence(kind, [(TRUE, value) for value in values], exact, self.clock)
