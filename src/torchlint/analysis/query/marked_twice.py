"""Parameters that DistributedDataParallel marks as ready twice in one backward.

A reentrant checkpoint runs a backward of its own, which ends in the parameters that it used.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple

from torchlint.analysis.model.events import Journal, Segment
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Tensor
from torchlint.analysis.query import queries, wrapped
from torchlint.analysis.semantics.networks import is_stand_in


@dataclass(frozen=True, slots=True)
class MarkedTwice:
    segment: Segment
    cause: Literal["search", "reuse", "two forwards"]
    other: Place  # the wrap for a search for unused parameters, and otherwise the other use
    wrapped_at: Place


class _Use(NamedTuple):
    place: Place
    runs: Guard
    time: int
    segment: Segment | None


def marked_twice(journal: Journal) -> Iterator[MarkedTwice]:
    logic = journal.logic
    for step in wrapped.steps(journal):
        wrapping = step.wrapping
        if wrapping.kind != "ddp" or wrapping.static_graph is not False or not step.calls:
            continue
        context = logic.both(wrapping.guard, step.backward.guard)
        for parameter, uses in _uses(journal, step).items():
            for use in uses if wrapping.finds_unused else ():
                if use.segment and logic.can_happen(context, use.runs):
                    yield MarkedTwice(use.segment, "search", wrapping.place, wrapping.place)
            is_real = type(parameter.storage.owner) is Instance and not is_stand_in(parameter)
            for first, second in combinations(uses, 2) if is_real else ():
                segment = first.segment or second.segment
                if segment and logic.can_happen(context, logic.both(first.runs, second.runs)):
                    other = second.place if segment is first.segment else first.place
                    if not any(c.holds(first.time) and c.holds(second.time) for c in step.calls):
                        yield MarkedTwice(segment, "two forwards", other, wrapping.place)
                    elif _is_one_layer(parameter, first.place.beside(second.place)):
                        yield MarkedTwice(segment, "reuse", other, wrapping.place)


def _uses(journal: Journal, step: wrapped.Step) -> dict[Tensor, list[_Use]]:
    """For each parameter, a use in each reentrant checkpoint, and one outside them all."""
    segments = [
        segment
        for segment in reversed(journal.all(Segment))
        if segment.reentrant and segment.input_needs_grad
        if not _is_dormant(journal, segment, step.wrapping.place)
        if any(node in step.reach for node in segment.output_nodes)
    ]
    leaves = wrapped.leaves(step.wrapping.module) if segments else {}
    found: defaultdict[Tensor, dict[Segment | None, _Use]] = defaultdict(dict)
    for node, runs in step.reach.items():
        for edge, leaf in node.parents:
            if leaf in leaves and node.place:
                segment = next((s for s in segments if s.holds(node.time)), None)
                needed = segment.input_needs_grad if segment else runs
                use = _Use(node.place, journal.logic.all_of(runs, edge, needed), node.time, segment)
                found[leaves[leaf]].setdefault(segment, use)
    return {parameter: list(uses.values()) for parameter, uses in found.items()}


def _is_dormant(journal: Journal, segment: Segment, wrap: Place) -> bool:
    """Whether another file checkpoints only under a setting, which this program may never use."""
    place = segment.place
    is_own = place.module is wrap.module
    return not is_own and not journal.logic.must_happen(place.frame.guard, segment.guard)


def _is_one_layer(parameter: Tensor, fork: Place) -> bool:
    """In a list whose length is not known, one sample stands for several layers."""
    for holder in queries.holders(parameter.storage.owner or parameter):
        if holder is fork.receiver:
            break
        if type(holder) is Instance and holder.children and not holder.children.exact:
            return False
    return True
