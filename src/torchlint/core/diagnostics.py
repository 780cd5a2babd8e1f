"""Findings and their fixes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

# The label of a related place where the same finding occurs again.
ALSO_HERE = "also here"
# In a message, the place for the wording of the fact that the finding needs. No source holds it.
EVIDENCE = "\0"
# The kind of fact that the script `name` runs those functions of a file which are its traits.
RUN = "run"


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
    # It rests on nothing that only one caller does, so it can stand for other entries' fixes.
    is_general: bool = False
    ends_warning: bool = False  # torch warns about the old code


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    message: str
    location: Location
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    is_reached_fault: bool = (
        False  # it is no advice, and one of the project's programs runs into it
    )

    @property
    def level(self) -> str:
        """A file that could not be checked is an error too."""
        return "error" if self.is_reached_fault or self.code.startswith("TL00") else "warning"


def as_unsafe(found: Diagnostic) -> Diagnostic:
    return replace(found, fix=replace(found.fix, safe=False)) if found.fix else found


@dataclass(frozen=True, order=True, slots=True)
class Fact:
    """Something that a program does, such as wrapping a class of the project or saving a file."""

    kind: str
    path: str = ""  # of the file that it is about
    name: str = ""  # of a definition there, qualified by its class if it is a method
    # A finding that asks for a fact is answered by one with at least these traits.
    traits: tuple[str, ...] = ()
    # What a finding that needs it says in place of EVIDENCE, and the places that it then shows.
    wording: str = field(default="", compare=False)
    related: tuple[Related, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a finding is likely to be moot, and so is only counted."""

    subject: str  # such as "devices"
    cause: str
    # The selectors that show it: its code or ALL, any that covers it, or none.
    shown_by: Literal["code", "prefix", ""] = ""
    unless: tuple[Fact, ...] = ()  # it is shown if one of them holds

    @property
    def reason(self) -> str:
        """How the summary goes on after "findings about", as a phrase."""
        return f"{self.subject}, since {self.cause}"


@dataclass(frozen=True, slots=True)
class HeldBack(Diagnostic):
    """A finding that is counted, and uses a `noqa` comment, but is neither shown nor fixed."""

    hold: Hold | None = None


@dataclass(frozen=True, slots=True)
class SilencedByFile(HeldBack):
    """A finding that only a comment for its whole file silences, which is easily overlooked."""


@dataclass(frozen=True, slots=True)
class Exposure:
    """What decides whether a program runs into a finding."""

    is_fault: bool = False  # it is no advice, and needs no setting but those that are shipped
    # The script whose run gave it, and the configurations that lead there.
    program: tuple[Related, ...] = ()
    # For a finding that rests on no run: the function that it is in.
    function: str | None = None

    @property
    def is_error(self) -> bool:
        return self.is_fault and bool(self.program)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A finding as a rule gives it, before the other files' findings and facts are known."""

    diagnostic: Diagnostic
    replaces: tuple[str, ...] = ()  # the codes whose findings at the same spot give way to it
    needs: tuple[Fact, ...] = ()  # if there are any, one of them must hold
    unless: tuple[Fact, ...] = ()  # none of them may hold
    hold: Hold | None = None
    exposure: Exposure = field(default_factory=Exposure)


def shortened(message: str, paths: Iterable[str], home: str) -> str:
    """A message as it reads in one file: that file is not named, and the others just briefly."""
    for path in sorted(paths, key=len, reverse=True):
        message = message.replace(
            f"{path}, ", "" if path == home else f"{os.path.basename(path)}, "
        )
    return message
