"""The calls of `torch.load` that leave `weights_only` to torch."""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import is_fallback
from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context

KEYWORD_SINCE, SAFE_SINCE = (1, 13), (2, 6)
_DECIDING = {"weights_only", "pickle_module", "*"}


def left_to_default(context: Context) -> Iterator[nodes.Call]:
    for reference, call in context.references.calls("torch.load", "torch.serialization.load"):
        keywords = [given.keyword for given in call.arguments]
        if (
            _DECIDING.isdisjoint(keywords)
            and keywords.count("") < 3
            and not _may_hide_it(context, reference, call)
            and not is_fallback(context.references, reference)
        ):
            yield call


def restriction(context: Context, call: nodes.Call) -> Fix | None:
    edit = context.edit.expression(call, codemods.set_keyword("weights_only", "True"))
    return make_fix("pass `weights_only=True`", edit, safe=False)


def _may_hide_it(context: Context, reference: Reference, call: nodes.Call) -> bool:
    """Whether a `**` argument may hold the keyword."""
    for given in call.arguments:
        if given.keyword == "**":
            if type(given.value) is not nodes.Name or "weights_only" in context.module.source.text:
                return True
            bindings = context.references.bindings(given.value.name, reference.path)
            values = [getattr(binding, "value", None) for binding in bindings]
            if not values or any(
                type(v) is not nodes.DictDisplay or None in v.keys for v in values
            ):
                return True
    return False
