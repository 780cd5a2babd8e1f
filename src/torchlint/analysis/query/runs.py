"""In which runs of the program things happen."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from torchlint.analysis.model.logic import Guard, Logic


class Happening(Protocol):
    """What happens in some runs: an event, a place, a save or a node of the graph."""

    @property
    def guard(self) -> Guard: ...


@dataclass(frozen=True, slots=True)
class Case:
    """The runs that a query has picked out, for a rule to ask further questions about."""

    guard: Guard


class Runs:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic

    def together(self, *things: Happening) -> bool:
        """Whether nothing rules out a run with all of them."""
        return bool(self._all(things))

    def can_happen(self, *things: Happening, given: Iterable[Happening] = ()) -> bool:
        """Whether some run that has all of `given` is sure to have all of `things`."""
        return self._logic.can_happen(self._all(given), self._all(things))

    def must_happen(self, *things: Happening, given: Iterable[Happening] = ()) -> bool:
        """Whether every run that has all of `given` has all of `things`."""
        return self._logic.must_happen(self._all(given), self._all(things))

    def implies(self, first: Happening, second: Happening) -> bool:
        """Like `must_happen`, but without taking any default for granted."""
        return self._logic.implies(first.guard, second.guard)

    def is_usual(self, thing: Happening) -> bool:
        """Whether something can happen while every default holds."""
        return self._logic.is_usual(thing.guard)

    def any_of(self, things: Iterable[Happening]) -> Case:
        return Case(self._logic.any_of(thing.guard for thing in things))

    def none_of(self, things: Iterable[Happening]) -> Case:
        return Case(self._logic.negate(self.any_of(things).guard))

    def _all(self, things: Iterable[Happening]) -> Guard:
        return self._logic.all_of(*(thing.guard for thing in things))
