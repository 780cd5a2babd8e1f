"""Training that goes around a DistributedDataParallel wrapper."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, Value
from torchlint.analysis.query import wrapped
from torchlint.analysis.query.assignments import last_name
from torchlint.analysis.query.chronology import Chronology
from torchlint.analysis.query.collectives import collectives
from torchlint.ir import nodes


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
    return any(
        type(event.callee) is Builtin
        and event.callee.name in ("parameters", "named_parameters")
        and event.callee.receiver in parts
        for event in journal.all(Invocation)
    )


def _may_be_averaged(journal: Journal, step: wrapped.Step) -> bool:
    """Whether the program reduces gradients by hand, or gives the wrapper to unseen code."""
    for event in collectives(journal):
        place = event.place
        around = place.function.node if place.function else place.node
        if event.time > step.backward.time and "grad" in map(last_name, nodes.walk(around)):
            return True
    turn = Chronology(journal).turn(step.backward)
    start = turn.time if turn else step.wrapping.time
    assert step.wrapping.wrapper
    return any(
        start < event.time < step.backward.time
        and wrapped.is_handed_over(event, {step.wrapping.wrapper})
        for event in journal.all(Invocation)
    )
