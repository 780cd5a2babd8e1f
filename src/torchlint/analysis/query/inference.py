"""Results of inference mode that are used in training."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, InferenceUse, Journal
from torchlint.analysis.model.places import Place
from torchlint.ir import nodes


def misused(journal: Journal) -> Iterator[tuple[Place, Place, InferenceUse]]:
    """The use as the checked file sees it, and the inference mode."""
    logic = journal.logic
    for use in journal.all(InferenceUse):
        mode = use.storage.inference
        place = mode and use.place.beside(mode)
        if not mode or not place or not place.is_checked:
            continue
        # A caller out of sight may be in inference mode too, unless it trains.
        backwards = journal.around(Backward, use.time)
        is_trained = any(logic.overlap(backward.guard, use.guard) for backward in backwards)
        is_script = not isinstance(place.stack()[0].node, nodes.Function | nodes.Class)
        if (is_script or is_trained) and logic.can_happen(place.guard, use.guard):
            yield place, mode, use
