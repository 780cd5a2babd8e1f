"""Training that goes around a DistributedDataParallel wrapper."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Value
from torchlint.analysis.query import callees, wrapped
from torchlint.analysis.query.chronology import Chronology
from torchlint.analysis.query.collectives import collectives
from torchlint.ir import nodes
from torchlint.knowledge.distributed import BARRIERS


@dataclass(frozen=True, slots=True)
class Bypass:
    forward: Place
    backward: Place
    wrapped_at: Place


def bypasses(journal: Journal) -> Iterator[Bypass]:
    """Only of wrappers that are never called with grad on: one call arms the next backward."""
    used = {_site(call.wrapping) for call in journal.all(WrapperCall) if call.grad}
    for step in wrapped.steps(journal):
        wrapping = step.wrapping
        if wrapping.kind != "ddp" or _site(wrapping) in used or not wrapping.wrapper:
            continue
        parts, leaves = set(wrapped.parts(wrapping.wrapper)), wrapped.leaves(wrapping.module)
        uses = [
            node.place
            for node, runs in step.reach.items()
            if node.place and node.time > wrapping.time
            if any(
                leaf in leaves and journal.logic.all_of(runs, edge, wrapping.guard)
                for edge, leaf in node.parents
            )
        ]
        if uses and _is_optimized(journal, parts) and not _may_be_averaged(journal, step):
            outside = [place for place in uses[-1].stack() if place.receiver not in parts]
            if outside and (forward := outside[-1].nearest_checked()):
                yield Bypass(forward, step.backward.place, wrapping.place)


def _site(wrapping: Wrapping) -> tuple[object, ...]:
    return tuple(place.node for place in wrapping.place.stack())


def _is_optimized(journal: Journal, parts: set[Value]) -> bool:
    """A teacher or a perceptual loss may be wrapped too, and nobody wants its gradients."""
    calls = callees.calls(journal, ".parameters", ".named_parameters")
    return any(callees.receiver(call) in parts for call in calls)


def _may_be_averaged(journal: Journal, step: wrapped.Step) -> bool:
    """Whether the program reduces gradients by hand, or gives the wrapper to unseen code."""
    for event in collectives(journal):
        if event.time > step.backward.time and callees.name(event) not in BARRIERS:
            if any(map(_reads_gradients, event.place.stack())):
                return True
    turn = Chronology(journal).turn(step.backward)
    start = turn.time if turn else step.wrapping.time
    assert step.wrapping.wrapper
    return any(
        wrapped.is_handed_over(event, {step.wrapping.wrapper})
        for event in journal.during(Invocation, start + 1, step.backward.time - 1)
    )


def _reads_gradients(place: Place) -> bool:
    """Whether its function has a `.grad`. What is reduced may be a flat copy, of unknown origin."""
    if type(place.node) in (nodes.Function, nodes.Class):
        return False  # an entry, and no call
    around = place.function.node if place.function else place.node
    return any(type(node) is nodes.Attribute and node.name == "grad" for node in nodes.walk(around))
