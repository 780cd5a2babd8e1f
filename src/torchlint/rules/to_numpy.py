"""The fix that the rules about NumPy's arrays share."""

from collections.abc import Collection

from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Place
from torchlint.analysis.query.queries import alternatives
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.rules.context import Context
from torchlint.rules.safety.aliases import is_tensor


def call_first(
    context: Context, place: Place, faulty: Collection[Conversion], method: str, safe: bool
) -> Fix | None:
    """Call a method of each tensor that a place fails to convert."""
    values = {event.value for event in faulty if event.place is place}
    subjects = [
        node
        for node, value in place.inputs or ()
        if is_tensor(value) and not values.isdisjoint(alternatives(value))
    ]
    if not subjects:
        return None
    edits = (context.edit.expression(node, codemods.call_method(method)) for node in subjects)
    tensors = [(place, node) for node in subjects]
    return make_fix(f"add `.{method}()`", *edits, safe=safe, tensors=tensors)
