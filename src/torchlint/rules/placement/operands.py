"""The operand that has the wrong device or dtype, for a message to show."""

from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import queries
from torchlint.analysis.semantics import placements
from torchlint.rules.context import Context


def quote_use(context: Context, mixture: Mixture, call: Place | None = None) -> str:
    """The operation, or a call that leads to it."""
    place = call or mixture.place
    at_fault = (
        node
        for node, value in queries.inputs_of(place)
        if any(placements.of(tensor) == mixture.fixed for tensor in queries.tensors(value))
    )
    return context.quote(place, keep=next(at_fault, None))
