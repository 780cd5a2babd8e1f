"""Modules that are spread over ranks: their parts, and the backwards that go through them."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Backward, Invocation, Journal, Turn
from torchlint.analysis.model.reach import Reach, walk
from torchlint.analysis.model.values import (
    Builtin,
    External,
    GraphNode,
    Instance,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries, unseen
from torchlint.knowledge.distributed import FRAMEWORK_METHODS


@dataclass(frozen=True, slots=True)
class Step:
    """A backward after a module was wrapped, and the calls of the wrapper that it goes through."""

    wrapping: Wrapping
    backward: Backward
    reach: Reach
    calls: list[WrapperCall]


def steps(journal: Journal) -> Iterator[Step]:
    logic = journal.logic
    for backward in journal.all(Backward):
        wrappings = [
            wrapping
            for wrapping in journal.all(Wrapping)
            if wrapping.time < backward.time and logic.overlap(wrapping.guard, backward.guard)
        ]
        if wrappings and backward.kind in ("backward", "framework"):
            reach = walk(logic, [(logic.both(backward.guard, g), to) for g, to in backward.roots])
            for wrapping in wrappings:
                calls = [
                    call
                    for call in journal.all(WrapperCall)
                    if call.wrapping is wrapping
                    if any(node.place and call.holds(node.time) for node in reach)
                ]
                yield Step(wrapping, backward, reach, calls)


def parts(module: Value) -> list[Value]:
    """A module, and the modules and tensors in it at any depth."""
    found = dict.fromkeys(queries.alternatives(module))
    pending = list(found)
    for part in pending:
        inner: list[Value | None] = []
        if type(part) is Instance and part.network:
            inner = [part.network.weights, *(member for _, member in queries.members(part))]
        elif type(part) is Unknown and not part.kind:
            weights = part.network.weights if part.network else None
            inner = [weights, part.tensor, *part.members.values()]
        for value in filter(None, inner):
            new = [option for option in queries.alternatives(value) if option not in found]
            found |= dict.fromkeys(new)
            pending += new
    return pending


def leaves(module: Value) -> dict[GraphNode, Tensor]:
    """Where the gradients of a module's parameters end."""
    return {
        part.history.node: part
        for part in parts(module)
        if type(part) is Tensor and part.storage.role == "parameter" and part.history.node
    }


def called_name(event: Invocation) -> str:
    """The last name of a library's function, or of a method that is out of sight."""
    callee = event.callee
    return (
        callee.name.rpartition(".")[2] if isinstance(callee, External | Builtin | Unknown) else ""
    )


def is_handed_over(event: Invocation, values: set[Value]) -> bool:
    """Whether code out of sight, other than a framework's, gets hold of one of these."""
    if not unseen.is_unseen(event) or called_name(event) in FRAMEWORK_METHODS:
        return False
    return any(not values.isdisjoint(queries.contents(given)) for given in unseen.arguments(event))


def turn_around(journal: Journal, time: int) -> Turn | None:
    """The turn of the innermost loop that is running."""
    return next((t for t in reversed(journal.all(Turn)) if t.time <= time <= t.end), None)
