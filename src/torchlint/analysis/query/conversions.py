"""Tensors that NumPy cannot take as they are."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, Journal
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.query import evidence


def of_tracked(journal: Journal) -> Iterator[Conversion]:
    logic = journal.logic
    for event in in_project(journal):
        if event.tracked and _has_grad_on(journal, event):
            proven = logic.both(event.tracked, evidence.needs_grad(logic, event.node))
            if logic.must_happen(event.guard, proven) and logic.can_happen(
                event.place.guard, event.guard
            ):
                yield event


def in_project(journal: Journal) -> list[Conversion]:
    return [event for event in journal.all(Conversion) if event.place.in_project]


def _has_grad_on(journal: Journal, event: Conversion) -> bool:
    """A caller out of sight may have turned it off, unless the same entry runs a backward."""
    if event.place.in_script or event.place.in_constructor:
        return True
    return any(
        backward.kind != "assumed" and journal.logic.overlap(backward.guard, event.guard)
        for backward in journal.around(Backward, event.time)
    )
