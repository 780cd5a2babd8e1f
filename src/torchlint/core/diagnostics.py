"""Findings and their fixes."""

from dataclasses import dataclass, field, replace

# The label of a related place where the same finding occurs again.
ALSO_HERE = "also here"


@dataclass(frozen=True, order=True, slots=True)
class Location:
    """A range in a file. Lines and columns count from 1, in characters; the end is exclusive."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    # In a notebook: the cell, counting cells of every kind from 1. Lines then count within it.
    cell: int | None = None


@dataclass(frozen=True, slots=True)
class Related:
    """Another place that takes part in a finding, perhaps in another file."""

    location: Location
    label: str


@dataclass(frozen=True, order=True, slots=True)
class Edit:
    """Replace `text[start:end]` of the decoded source. New lines in `text` are the file's own."""

    start: int
    end: int
    text: str
    # The file that the offsets are in, where that may be another than the finding's.
    path: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Fix:
    """Edits to the finding's own file, applied together or not at all."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool
    # What is left to tidy, which is unsafe even where the fix is safe: an import that it frees.
    cleanup: tuple[Edit, ...] = ()


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    message: str
    location: Location
    related: tuple[Related, ...] = ()
    fix: Fix | None = None


def as_unsafe(found: Diagnostic) -> Diagnostic:
    return replace(found, fix=replace(found.fix, safe=False)) if found.fix else found


@dataclass(frozen=True, slots=True)
class HeldBack(Diagnostic):
    """It is counted, and a `noqa` comment for it is in use, but it is neither shown nor fixed."""


@dataclass(frozen=True, slots=True)
class SilencedByFile(HeldBack):
    """A finding that only a comment for its whole file silences, which is easily overlooked."""


@dataclass(frozen=True, order=True, slots=True)
class Fact:
    """Something that a program does to a definition of the project, such as wrapping a class."""

    kind: str
    path: str  # of the file that holds the definition
    name: str  # qualified by its class, if it is a method


@dataclass(frozen=True, slots=True)
class Candidate:
    """A finding as a rule gives it, before the other files' findings and facts are known."""

    diagnostic: Diagnostic
    replaces: tuple[str, ...] = ()  # the codes whose findings at the same spot give way to it
    needs: tuple[Fact, ...] = ()  # if there are any, one of them must hold
    unless: tuple[Fact, ...] = ()  # none of them may hold
