"""Where the interpreter is: scopes, frames, places and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torchlint.analysis.logic import FALSE, TRUE, Guard
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

if TYPE_CHECKING:
    from torchlint.analysis.events import Capture
    from torchlint.analysis.values import Function, Instance, Options, Sequence, Value


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    module: LoadedModule
    parent: Scope | None
    born: Guard  # the runs in which it is in use
    time: int
    variables: dict[object, Value] = field(default_factory=dict)
    # For a module or a class: the statements that bind each name, run when it is first read.
    definitions: dict[str, list[nodes.Node]] | None = None
    # Checkpointed closures that read its variables, and will read them again in backward.
    captures: list[Capture] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Frame:
    scope: Scope
    checked: bool  # its code is in the file that is being checked
    function: Function | None = None
    receiver: Value | None = None
    called_at: Place | None = None
    depth: int = 0
    guard: Guard = TRUE  # the runs that call it
    # The innermost frames, this one or a caller, that run a module's forward and a constructor.
    forward: Frame | None = None
    constructor: Frame | None = None
    returns: Options = field(default_factory=list)
    yields: Options = field(default_factory=list)
    on_yield: Callable[[Value], None] | None = None  # the body of the `with` that runs it
    raised: Guard = FALSE  # the runs that have raised in the innermost `if`
    # The runs that have left the innermost loop, and its current turn.
    broken: Guard = FALSE
    continued: Guard = FALSE

    @property
    def name(self) -> str:
        return self.function.node.name if self.function else ""

    def modules_in_forward(self) -> Iterator[Instance]:
        frame = self.forward
        while frame:
            yield frame.receiver  # type: ignore[misc]
            frame = frame.called_at.frame.forward if frame.called_at else None


@dataclass(slots=True, eq=False, repr=False)
class Place:
    """One execution of a piece of source."""

    frame: Frame
    node: nodes.Node
    time: int
    guard: Guard  # the runs that get here
    # For an operation in the checked file: the values of its parts, and of the whole.
    inputs: list[tuple[nodes.Node, Value]] | None = None
    result: Value | None = None
    is_followed: bool = False  # for a call: the function's body was run

    @property
    def module(self) -> LoadedModule:
        return self.frame.scope.module

    def stack(self) -> list[Place]:
        """The calls that led here, outermost first, and then this place."""
        places = [self]
        while caller := places[-1].frame.called_at:
            places.append(caller)
        return places[::-1]

    def nearest_checked(self) -> Place | None:
        """This place, or the innermost call in the checked file that led here."""
        return next((place for place in reversed(self.stack()) if place.frame.checked), None)

    def beside(self, *others: Place) -> Place:
        """This place as seen from the lowest function that also leads to all the others."""
        stack = self.stack()
        frames = [{place.frame for place in other.stack()} for other in others]
        shared = [place for place in stack if all(place.frame in group for group in frames)]
        return shared[-1] if shared else stack[0]


@dataclass(slots=True, eq=False, repr=False)
class Call:
    place: Place
    positional: list[Value]
    keywords: dict[str, Value]
    # The positional arguments from the first `*sequence` of unknown length on.
    unplaced: list[Value] | None = None
    more_keywords: bool = False  # a `**mapping` may hold others
    spelled: Sequence | None = None  # all positional arguments, if some are only there in some runs

    def get(self, position: int, keyword: str = "") -> Value | None:
        if 0 <= position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(keyword)

    def values(self) -> list[Value]:
        return [*self.positional, *(self.unplaced or ()), *self.keywords.values()]

    def passing(self, positional: list[Value], keywords: dict[str, Value] | None = None) -> Call:
        """The same call with other arguments."""
        keywords = self.keywords if keywords is None else keywords
        return Call(self.place, positional, keywords, self.unplaced, self.more_keywords)

    def of(self, *positional: Value) -> Call:
        """A call from the same place with these arguments alone."""
        return Call(self.place, list(positional), {})
