"""The calls of `torch.load` that leave `weights_only` to torch."""

import os
from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.analysis.query.saved_objects import SavedObject, argument, file_name, saved_objects
from torchlint.core.environment import Releases
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding, quoted

KEYWORD_SINCE, SAFE_SINCE = (1, 13), (2, 6)
_LOADS = ("torch.load", "torch.serialization.load")
_DECIDING = {"weights_only", "pickle_module", "*"}


def is_known_to_run_code(torch: Releases) -> bool:
    """Whether the project supports a release with the old default, and none without the keyword."""
    return torch.declared_before(SAFE_SINCE) and not torch.declared_before(KEYWORD_SINCE)


def findings(context: Context, problem: str, advice: str) -> Iterator[Finding]:
    loads = list(_left_to_default(context))
    saved = saved_objects(context.module, context.project) if loads else []
    has_keyword = not context.environment.releases().declared_before(KEYWORD_SINCE)
    for reference, call in loads:
        file = file_name(context.references, argument(call, 0, "f"), reference.path)
        same = [each for each in saved if file is not None and each.file == file]
        refused = same or [each for each in saved if file is None or each.file is None]
        # Where the file may hold an object and may not, either value could be wrong.
        value = "False" if same else None if refused else "True"
        fix = None
        if value and has_keyword:
            edit = context.edit.expression(call, codemods.set_keyword("weights_only", value))
            fix = make_fix(f"pass `weights_only={value}`", edit, safe=False)
        yield Finding(call, f"{problem}; {_instead(refused[0]) if refused else advice}", fix=fix)


def _instead(saved: SavedObject) -> str:
    source, node = saved.module.source, saved.node
    where = f"{os.path.basename(source.path)}, {source.describe_line(node.start)}"
    return (
        f"the project saves {quoted(source.text[node.start : node.end])} ({where}), which "
        "weights_only=True refuses, so save plain values, or pass False for a file that you trust"
    )


def _left_to_default(context: Context) -> Iterator[tuple[Reference, nodes.Call]]:
    for reference in plain_references(context.references, context.project, _LOADS):
        if call := reference.call:
            keywords = [given.keyword for given in call.arguments]
            if (
                _DECIDING.isdisjoint(keywords)
                and keywords.count("") < 3
                and not _may_hide_it(context, reference, call)
            ):
                yield reference, call


def _may_hide_it(context: Context, reference: Reference, call: nodes.Call) -> bool:
    """Whether a `**` argument may hold the keyword."""
    unpacked = [given.value for given in call.arguments if given.keyword == "**"]
    for value in unpacked:
        name = value.name if type(value) is nodes.Name else ""
        bindings = context.references.bindings(name, reference.path)
        values = [getattr(binding, "value", None) for binding in bindings]
        if not values or any(type(v) is not nodes.DictDisplay or None in v.keys for v in values):
            return True
    return bool(unpacked) and _may_set_keyword(context.module.ir)


def _may_set_keyword(module: nodes.Module) -> bool:
    """Whether the file has the keyword as a key, or passes it to `dict` or to an `update`."""
    return any(
        getattr(node, "value", None) == "weights_only"
        or (
            type(node) is nodes.Call
            and node.keyword("weights_only") is not None
            and getattr(node.function, "name", "") in ("dict", "update")
        )
        for node in nodes.walk(module)
    )
