"""Modules that are spread over ranks: their parts, and the backwards that go through them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Backward, Invocation, Journal, grouped
from torchlint.analysis.model.logic import Logic
from torchlint.analysis.model.reach import Reach, behind, walk
from torchlint.analysis.model.values import (
    GraphNode,
    Instance,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query import callees, queries, unseen
from torchlint.knowledge.distributed import FRAMEWORK_METHODS


@dataclass(frozen=True)
class WrappedBackward:
    """A backward after a module was wrapped. Its walk is costly, so it waits to be asked for."""

    wrapping: Wrapping
    backward: Backward
    _logic: Logic
    _earlier_calls: list[WrapperCall]

    @cached_property
    def reach(self) -> Reach:
        logic, backward = self._logic, self.backward
        return walk(logic, [(logic.both(backward.guard, g), to) for g, to in backward.roots])

    @cached_property
    def calls(self) -> list[WrapperCall]:
        """The calls of the wrapper that it goes through."""
        may_hold = cache(partial(self._logic.overlap, self.backward.guard))
        calls = [call for call in self._earlier_calls if may_hold(call.guard)]
        return calls_through(calls, behind(self.backward.roots, may_hold)) if calls else []


def steps(journal: Journal) -> Iterator[WrappedBackward]:
    logic, wrappings = journal.logic, journal.all(Wrapping)
    calls = grouped(journal.all(WrapperCall), lambda call: call.wrapping)
    for backward in journal.all(Backward):
        for wrapping in wrappings if backward.kind in ("backward", "framework") else ():
            if wrapping.time < backward.time and logic.overlap(wrapping.guard, backward.guard):
                earlier = [call for call in calls[wrapping] if call.time <= backward.time]
                yield WrappedBackward(wrapping, backward, logic, earlier)


def calls_through(calls: list[WrapperCall], reach: Iterable[GraphNode]) -> list[WrapperCall]:
    """The calls that made one of these nodes."""
    times = sorted(node.time for node in reach if node.place)
    return [c for c in calls if bisect_left(times, c.time) < bisect_left(times, c.end + 1)]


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
            for _, option in options_of(value):
                if option not in found:
                    found[option] = None
                    pending.append(option)
    return pending


def known_parts(journal: Journal) -> Callable[[Value], set[Value]]:
    """`parts`, worked out once for each module. It is meant for `Journal.derived`."""
    return cache(lambda module: set(parts(module)))


def leaves(module: Value) -> dict[GraphNode, Tensor]:
    """Where the gradients of a module's parameters end."""
    return {
        part.history.node: part
        for part in parts(module)
        if type(part) is Tensor and part.storage.role == "parameter" and part.history.node
    }


def is_handed_over(event: Invocation, values: set[Value]) -> bool:
    """Whether code out of sight, other than a framework's, gets hold of one of these."""
    is_frameworks = callees.name(event) in FRAMEWORK_METHODS and not callees.function(event)
    if is_frameworks or not unseen.is_unseen(event):
        return False
    return any(not values.isdisjoint(queries.contents(given)) for given in unseen.arguments(event))
