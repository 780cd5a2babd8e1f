"""The calls of `torch.load` that leave `weights_only` to torch."""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.analysis.query.saved_files.project_files import SavedFiles
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.core.environment import Releases
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.saved_files import KEYWORD_SINCE, LOADS, SAFE_SINCE
from torchlint.rules.context import Context, Finding

_DECIDING = {"weights_only", "pickle_module", "*"}


def is_known_to_run_code(torch: Releases) -> bool:
    """Whether the project supports a release with the old default, and none without the keyword."""
    return torch.declared_before(SAFE_SINCE) and not torch.declared_before(KEYWORD_SINCE)


def findings(
    context: Context, problem: str, advice: str, *, only_downloads: bool = False
) -> Iterator[Finding]:
    """With `only_downloads`, the other loads are held back."""
    files = SavedFiles(context.module, context.project)
    has_keyword = not context.environment.releases().declared_before(KEYWORD_SINCE)
    for reference in plain_references(context.references, context.project, LOADS):
        if not (call := reference.call) or not is_left_to_default(context, reference, call):
            continue
        load = files.load(call)
        if only_downloads and not load.is_downloaded():
            yield Finding(call, problem, is_held_back=True)
            continue
        names = load.names
        saved = [(save.names, save.refused) for save in files.saves if save.refused]
        same = [part for others, part in saved if names & others]
        refused = same or [part for others, part in saved if not (names and others)]
        # Where the file may hold an object and may not, either value could be wrong.
        value = "False" if same else None if refused else "True"
        fix = None
        if value and has_keyword:
            edit = context.edit.expression(call, codemods.set_keyword("weights_only", value))
            fix = make_fix(f"pass `weights_only={value}`", edit, safe=False)
        instead = advice
        if same:
            instead = _instead(context, same[0])
        elif refused:
            instead += f"; True raises if this is the file with {_named(context, refused[0])}"
        yield Finding(call, f"{problem}; {instead}", fix=fix)


def _instead(context: Context, saved: Site) -> str:
    return (
        f"the project saves {_named(context, saved)}, which "
        "weights_only=True refuses, so save plain values, or pass False for a file that you trust"
    )


def _named(context: Context, saved: Site) -> str:
    return f"{context.quote(saved)} ({context.line(saved)})"


def is_left_to_default(context: Context, reference: Reference, call: nodes.Call) -> bool:
    keywords = [given.keyword for given in call.arguments]
    return (
        _DECIDING.isdisjoint(keywords)
        and keywords.count("") < 3
        and not _may_hide_it(context, reference, call)
    )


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
