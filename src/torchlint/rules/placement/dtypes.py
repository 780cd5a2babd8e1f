"""Tensors of a fixed dtype that reach an operator which wants the model's."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.placement import UnknownDtype
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import moves, queries


@dataclass(frozen=True, slots=True)
class DtypeMismatch:
    made: Place
    mixture: Mixture
    cast: moves.Cast | None  # of the model, if the analysis has seen one


def mismatches(journal: Journal, dtypes: tuple[str, ...]) -> Iterator[DtypeMismatch]:
    seen = moves.Moves(journal)
    for use in journal.all(Mixture):
        made, other = use.fixed.dtype_from, queries.placement_of(use.other)
        if use.kind != "dtype" or made is None or use.fixed.dtypes[0] not in dtypes:
            continue
        wanted = other.dtype()
        if wanted != "model" and not (type(wanted) is UnknownDtype and wanted.is_models):
            continue
        if not use.place.in_constructor:
            yield DtypeMismatch(made, use, seen.cast(other, use))


def is_reached(journal: Journal, mismatch: DtypeMismatch) -> bool:
    """Whether some run meets a mismatch. Asked last: it is costly, and mismatches are many."""
    use = mismatch.mixture
    places = mismatch.made, use.place, use.place.beside(mismatch.made)
    is_allowed_for = any(map(moves.allows_for_dtypes, places))
    return not is_allowed_for and journal.logic.can_happen(use.place.guard, use.guard)
