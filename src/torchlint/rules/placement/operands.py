"""The operand that has the wrong device or dtype, for a message to show."""

from collections.abc import Iterable, Iterator

from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Sequence, Value
from torchlint.analysis.query import queries
from torchlint.analysis.semantics import placements
from torchlint.ir import nodes
from torchlint.rules.context import Context


def quote_use(context: Context, mixture: Mixture, call: Place | None = None) -> str:
    """The operation, or a call that leads to it."""
    place = call or mixture.place
    at_fault = (
        node
        for node, value in _operands(place.inputs or ())
        if any(placements.of(tensor) == mixture.fixed for tensor in queries.tensors(value))
    )
    return context.quote(place, keep=next(at_fault, None))


def _operands(inputs: Iterable[tuple[nodes.Node, Value]]) -> Iterator[tuple[nodes.Node, Value]]:
    for node, value in inputs:
        if type(node) is nodes.Display and type(value) is Sequence:
            yield from zip(node.items, (item for _, item in value.items), strict=False)
        else:
            yield node, value
