"""Tensors that NumPy cannot take as they are."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, Journal
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import evidence, moves
from torchlint.ir import nodes


def of_tracked(journal: Journal) -> Iterator[Conversion]:
    logic = journal.logic
    for event in _own(journal):
        if event.tracked and _has_grad_on(journal, event):
            proven = logic.both(event.tracked, evidence.needs_grad(logic, event.node))
            if logic.must_happen(event.guard, proven) and logic.can_happen(
                event.place.guard, event.guard
            ):
                yield event


def on_gpu(journal: Journal) -> Iterator[tuple[Conversion, Place]]:
    """Each with the call that moved the tensor, or the model that computed it."""
    seen = moves.Moves(journal)
    for event in _own(journal):
        move = seen.off_cpu(event.placement, event)
        if move and not moves.allows_for_devices(event.place):
            if journal.logic.can_happen(
                event.place.guard, journal.logic.both(event.guard, move.guard)
            ):
                yield event, move


def in_bfloat16(journal: Journal) -> Iterator[tuple[Conversion, Place]]:
    """Each with the cast or the autocast that gave it that dtype."""
    seen = moves.Moves(journal)
    for event in _own(journal):
        dtype, cause = event.placement.dtype(), event.placement.dtype_from
        if dtype == "model" and (cast := seen.cast(event.placement, event)):
            cause, dtype = cast
        if dtype == "bfloat16" and cause and not moves.allows_for_dtypes(event.place):
            if journal.logic.can_happen(event.place.guard, event.guard):
                yield event, cause


def _own(journal: Journal) -> list[Conversion]:
    return [event for event in journal.all(Conversion) if event.place.in_project]


def _has_grad_on(journal: Journal, event: Conversion) -> bool:
    """A caller out of sight may have turned it off, unless the same entry runs a backward."""
    entry = event.place.stack()[0]
    if not isinstance(entry.node, nodes.Function | nodes.Class) or event.place.in_constructor:
        return True
    return any(
        backward.kind != "assumed" and journal.logic.overlap(backward.guard, event.guard)
        for backward in journal.around(Backward, event.time)
    )
