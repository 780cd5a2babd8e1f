"""Executions of a piece of source, and the arguments of those that are calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from torchlint.analysis.model.frames import Frame
from torchlint.analysis.model.logic import Guard
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

if TYPE_CHECKING:
    from torchlint.analysis.model.values import Function, Sequence, Value


@dataclass(slots=True, eq=False, repr=False)
class Place:
    """One execution of a piece of source."""

    frame: Frame
    node: nodes.Node
    time: int
    guard: Guard  # the runs that get here
    # For an operation in the project: the values of its parts, and of the whole.
    inputs: list[tuple[nodes.Node, Value]] | None = None
    result: Value | None = None
    is_followed: bool = False  # for a call: the function's body was run

    @property
    def module(self) -> LoadedModule:
        return self.frame.scope.module

    @property
    def in_project(self) -> bool:
        """Whether the place is in a file of the project, and not in an installed library."""
        return self.frame.in_project

    @property
    def function(self) -> Function | None:
        return self.frame.function

    @property
    def code(self) -> nodes.Function | nodes.Module:
        """The function that the place is written in, or else its file."""
        return self.function.node if self.function else self.module.ir

    @property
    def in_script(self) -> bool:
        """Whether the top level leads here, so that no caller is out of sight."""
        return not isinstance(self.stack()[0].node, nodes.Function | nodes.Class)

    @property
    def receiver(self) -> Value | None:
        """The `self` of its function."""
        return self.frame.receiver

    @property
    def in_forward(self) -> bool:
        """Whether a module's forward is running, here or in a caller."""
        return self.frame.forward is not None

    @property
    def in_constructor(self) -> bool:
        """Whether a constructor is running, here or in a caller."""
        return self.frame.constructor is not None

    def shares_call_with(self, other: Place) -> bool:
        """Whether both are in the same call of the same function."""
        return self.frame is other.frame

    def stack(self) -> list[Place]:
        """The calls that led here, outermost first, and then this place."""
        places = [self]
        while caller := places[-1].frame.called_at:
            places.append(caller)
        return places[::-1]

    def nearest_in_project(self) -> Place | None:
        """This place, or the innermost call in the project that led into a library."""
        return next((place for place in reversed(self.stack()) if place.frame.in_project), None)

    def last_in(self, module: LoadedModule) -> Place | None:
        """The innermost place in a file on the way here."""
        return next((place for place in reversed(self.stack()) if place.module is module), None)

    def beside(self, *others: Place) -> Place:
        """This place as seen from the lowest function that also leads to all the others."""
        stack = self.stack()
        frames = [{place.frame for place in other.stack()} for other in others]
        shared = [place for place in stack if all(place.frame in group for group in frames)]
        if len(shared) == 1 < len(stack) and type(shared[0].node) is nodes.Function:
            return stack[1]  # a framework's loop calls the function, and has no line of its own
        return (shared or stack[:1])[-1]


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
