"""Writes that autograd refuses on the spot: to a leaf, or to a view that it cannot follow."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Journal, StaleView, Write
from torchlint.analysis.model.logic import Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Restriction
from torchlint.analysis.query import evidence
from torchlint.analysis.query.runs import Case


@dataclass(frozen=True, slots=True)
class LeafWrite:
    place: Place  # in the project
    write: Write
    made: Place | None
    guard: Guard  # the runs in which it fails

    @property
    def is_cured_by_a_move(self) -> bool:
        """Moving or casting a module replaces each buffer by a computed copy, which is no leaf."""
        return self.write.tensor.storage.role == "buffer"


def leaf_writes(journal: Journal) -> Iterator[LeafWrite]:
    logic = journal.logic
    for write in journal.all(Write):
        if not (write.on_leaf and write.grad) or write.is_speculative:
            continue
        storage = write.tensor.storage
        made = (None if storage.group else storage.place) or (
            storage.owner.made if type(storage.owner) is Instance else None
        )
        place = write.place if write.place.in_project or not made else write.place.beside(made)
        # A constructor's own parameters are its own business, wherever it is called from.
        is_foreign = place is not write.place and (write.place.in_constructor or storage.role)
        if place.in_project and not is_foreign:
            failing = logic.all_of(write.guard, write.on_leaf, write.grad)
            if logic.can_happen(place.guard, failing):
                yield LeafWrite(place, write, made, failing)


def view_writes(journal: Journal) -> Iterator[tuple[Place, Write, Restriction, Case]]:
    logic = journal.logic
    for write in journal.all(Write):
        restriction = write.tensor.restriction
        if not restriction or (write.on_leaf and restriction.cause != "siblings"):
            continue
        place = write.place.beside(restriction.place)
        if place.in_project and not write.is_speculative:
            tracked = logic.both(write.is_tracked, _is_proven(logic, write, restriction))
            failing = logic.all_of(write.guard, write.grad, tracked, restriction.guard)
            if logic.can_happen(place.guard, failing):
                yield place, write, restriction, Case(failing)


def stale_views(journal: Journal) -> Iterator[tuple[Place, StaleView, Case]]:
    """Writes to a tensor that make the outputs of `chunk` and the like unusable."""
    logic = journal.logic
    for use in journal.all(StaleView):
        write = use.write
        place = write.place.beside(use.restriction.place, use.place)
        if use.restriction.cause == "siblings" and place.in_project:
            failing = logic.all_of(
                use.guard, write.guard, _is_proven(logic, write, use.restriction)
            )
            if logic.can_happen(logic.both(place.guard, use.place.guard), failing):
                yield place, use, Case(failing)


def _is_proven(logic: Logic, write: Write, restriction: Restriction) -> Guard:
    node = write.tensor.history.node
    if node is None:
        return write.guard  # a view that was made under no_grad has no history to go by
    return logic.either(restriction.base_needs_grad, evidence.needs_grad(logic, node))
