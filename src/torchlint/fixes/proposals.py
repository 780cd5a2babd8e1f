"""What a rule hands over as a fix. `rules.safety` decides whether it is safe."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.parameter_paths import PathPart
from torchlint.core.diagnostics import Edit, Fix
from torchlint.ir.nodes import Node

# An expression of a place's statement, or the name of a variable there.
Operand = tuple[Place, Node | str]


@dataclass(frozen=True, slots=True)
class Proposal(Fix):
    """`safe` is only the rule's claim that the new code means what the old one was meant to."""

    tensors: tuple[Operand, ...] = ()  # what it calls a tensor's method on, or takes a device from
    path: tuple[PathPart, ...] = ()  # how it gets from `self` to a layer
    caveat: str = ""  # when it would be right, if it is unsafe: "if nothing else needs the write"

    def settled(self, safe: bool) -> Fix:
        """The fix as plain data, which can be stored."""
        return Fix(self.title, self.edits, safe, self.cleanup, self.is_general, self.ends_warning)


@dataclass(frozen=True, slots=True)
class Alternatives:
    """Fixes in order of preference. The first safe one is taken, or else the first.

    The message is continued with the title of that one, or with `advice` if there is none.
    """

    build: Callable[[], Iterable[Fix | None]]
    advice: str
    raised_at: tuple[Place, ...] = ()  # where the error shows, if that is no place of the finding


# A finding's fix, or what builds it: many events may give one finding, whose fix is built once.
Offer = Fix | Callable[[], Fix | None] | Alternatives | None


def make_fix(
    title: str,
    *edits: Edit | None,
    safe: bool = False,
    cleanup: tuple[Edit, ...] = (),
    is_general: bool = False,
    ends_warning: bool = False,
    tensors: Iterable[Operand] = (),
    path: tuple[PathPart, ...] = (),
    caveat: str = "",
) -> Fix | None:
    """A fix of these edits, unless one could not be made or two overlap."""
    made = sorted({edit for edit in edits if edit})
    if None in edits or not made or any(a.end > b.start for a, b in pairwise(made)):
        return None
    return Proposal(
        title, tuple(made), safe, cleanup, is_general, ends_warning, tuple(tensors), path, caveat
    )
