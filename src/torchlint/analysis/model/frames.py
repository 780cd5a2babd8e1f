"""Where the interpreter is: scopes and frames."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.ir import nodes
from torchlint.project.modules import LoadedModule

if TYPE_CHECKING:
    from torchlint.analysis.model.events import Capture
    from torchlint.analysis.model.places import Place
    from torchlint.analysis.model.values import Function, Instance, Options, Value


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
    in_project: bool  # its code is the project's, so its events are recorded and reported on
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
    # It is the entry's own code, so the branches that only a changed default leads to run too.
    is_own: bool = False
    outer_names: Collection[str] = ()  # those that its function declares global or nonlocal
    took_defaults: Guard = TRUE  # the runs for which it left out no branch
    raised: Guard = FALSE  # the runs that have raised in the innermost `if`
    # The runs that have left the innermost loop, and its current iteration.
    broken: Guard = FALSE
    continued: Guard = FALSE

    def modules_in_forward(self) -> Iterator[Instance]:
        frame = self.forward
        while frame:
            yield frame.receiver  # type: ignore[misc]
            frame = frame.called_at.frame.forward if frame.called_at else None
