"""The calls of `torch.load` that leave `weights_only` to torch."""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.analysis.query.saved_files.downloads import is_downloaded
from torchlint.analysis.query.saved_files.loads import loads
from torchlint.core.diagnostics import EVIDENCE, Fact, Fix, Hold
from torchlint.core.environment import Releases
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.saved_files import KEYWORD_SINCE, LOADS, SAFE_SINCE
from torchlint.rules import pairing
from torchlint.rules.context import Context, Finding

_DECIDING = {"weights_only", "pickle_module", "*"}
_NO_DOWNLOAD = "the file is not seen to be a download"


def is_known_to_run_code(torch: Releases) -> bool:
    """Whether the project supports a release with the old default, and none without the keyword."""
    return torch.declared_before(SAFE_SINCE) and not torch.declared_before(KEYWORD_SINCE)


def recorded(context: Context) -> Iterator[Fact]:
    """The objects that are saved, and the loads whose file is downloaded."""
    yield from pairing.objects(context)
    for load in loads(context.journal) if context.has_journal else ():
        if is_downloaded(load.origins, load.call):
            yield _downloading(context, load.call.place.node)


def findings(
    context: Context, problem: str, advice: str, *, only_downloads: bool = False
) -> Iterator[Finding]:
    """With `only_downloads`, the other loads are held back."""
    names: dict[nodes.Node, list[frozenset[str]]] = {}
    references = plain_references(context.references, context.project, LOADS)
    for load in loads(context.journal) if references else ():
        names.setdefault(load.call.place.node, []).append(load.names)
    for reference in references:
        if not (call := reference.call) or not _is_left_to_default(context, reference, call):
            continue
        # Any selector shows them all, so that a security check sees every one.
        hold = Hold("`torch.load`", _NO_DOWNLOAD, "prefix", (_downloading(context, call),))
        finding = partial(Finding, call, hold=hold if only_downloads else None)
        known = sorted(set().union(*names[call])) if all(names.get(call, [None])) else []
        own = (pairing.project_of(context),)
        same = pairing.facts(pairing.SAVES_OBJECT, [(*own, pairing.named(name)) for name in known])
        perhaps = pairing.facts(pairing.SAVES_OBJECT, [(*own, pairing.UNNAMED) if known else own])
        if same:
            yield finding(
                f"{problem}; the project saves {EVIDENCE}, which weights_only=True refuses, so "
                "save plain values, or pass False for a file that you trust",
                fix=_fix(context, call, "False"),
                needs=same,
            )
        # Where the file may hold an object and may not, either value could be wrong.
        caution = (
            f"weights_only=True raises if this is the file in which the project saves {EVIDENCE}"
        )
        yield finding(f"{problem}; {advice}; {caution}", needs=perhaps, unless=same)
        yield finding(
            f"{problem}; {advice}", fix=_fix(context, call, "True"), unless=same + perhaps
        )


def _downloading(context: Context, call: nodes.Node) -> Fact:
    return Fact("loads a download", context.at(call).module.source.path, str(call.start))


def _fix(context: Context, call: nodes.Call, value: str) -> Fix | None:
    if context.environment.releases().declared_before(KEYWORD_SINCE):
        return None
    edit = context.edit.expression(call, codemods.set_keyword("weights_only", value))
    return make_fix(f"pass `weights_only={value}`", edit, safe=False)


def _is_left_to_default(context: Context, reference: Reference, call: nodes.Call) -> bool:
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
            and nodes.last_name(node.function) in ("dict", "update")
        )
        for node in nodes.walk(module)
    )
