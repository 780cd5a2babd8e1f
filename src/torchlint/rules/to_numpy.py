"""The fix that the rules about NumPy's arrays share."""

from torchlint.analysis.model.places import Place
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.rules.context import Context
from torchlint.rules.safety.aliases import is_tensor


def call_first(context: Context, conversion: Place, method: str, safe: bool) -> Fix | None:
    """Call a method of the tensor before it is converted."""
    subject = next(
        (node for node, value in (conversion.inputs or [])[:2] if is_tensor(value)), None
    )
    if subject is None:
        return None
    edit = context.edit.expression(subject, codemods.call_method(method))
    return make_fix(f"add `.{method}()`", edit, safe=safe, tensors=[(conversion, subject)])
