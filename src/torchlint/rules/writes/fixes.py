"""Fixes for a write in place."""

from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Save
from torchlint.analysis.query.graph import Overwrite
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.rules.context import Context
from torchlint.rules.quotes import quoted
from torchlint.rules.safety import aliases
from torchlint.rules.safety.layer_changes import LayerChanges
from torchlint.rules.safety.liveness import SIMPLE_STATEMENTS
from torchlint.rules.writes import twins
from torchlint.rules.writes.pass_throughs import PassThroughs
from torchlint.rules.writes.write_sites import WriteSite

_CAVEAT = "if that keeps the dtype and nothing else needs the write"


def out_of_place(context: Context, place: Place) -> Fix | None:
    """The same computation into a new tensor."""
    site = _site(context, place)
    node, statement = site.node, site.statement
    if site.writes and type(node) is nodes.AugAssign:
        return _expanded(context, site, node)
    if not site.writes or type(node) is not nodes.Call:
        return None
    codemod = _copying_call(site, node)
    if codemod is None:
        return _layer_that_copies(context, site)
    if not site.is_dropped:
        safe = site.has_exact_twin() and site.is_unseen(None)
        return _rewrite(context, node, context.edit.expression(node, codemod), safe)
    target = site.target_name()
    edit = (
        context.edit.statement(statement, codemods.assign_to(target, codemod)) if target else None
    )
    return _rewrite(context, statement, edit, site.has_exact_twin() and site.is_unseen(target))


def _site(context: Context, place: Place) -> WriteSite:
    is_mentioned = context.at(place).surroundings.is_mentioned
    return WriteSite(context.journal, place, is_mentioned, _pass_throughs(context, place))


def _pass_throughs(context: Context, place: Place) -> PassThroughs:
    return PassThroughs(context.journal, LayerChanges(place.module, context.project))


def _expanded(context: Context, site: WriteSite, node: nodes.AugAssign) -> Fix | None:
    target = node.target
    # `y[i] = y[i] + 1` is still in place, unless `y` is a list.
    if type(target) is nodes.Subscript and not (
        type(target.value) is nodes.Name and site.holds_container(target.value.name)
    ):
        return None
    safe = (
        type(target) is nodes.Name
        and site.updates_tensor_or_number()
        and site.has_exact_twin()
        and site.is_unseen(target.name)
    )
    return _rewrite(context, node, context.edit.statement(node, codemods.expand_assignment), safe)


def _rewrite(context: Context, span: nodes.Node, edit: Edit | None, safe: bool) -> Fix | None:
    if edit is None:
        return None
    advice = quoted(context.edit.preview(span, edit))
    if advice == context.quote(span):
        advice = "it out of place"  # the change lies in the part that the quotation leaves out
    return make_fix(f"write {advice}", edit, safe=safe, caveat=_CAVEAT)


def _copying_call(site: WriteSite, node: nodes.Call) -> "codemods.Codemod | None":
    name = site.writes[0].operation
    if site.writes[0].by:
        return None
    if node.keyword("inplace"):
        return codemods.set_keyword("inplace", "False")
    if (
        not name.endswith("_")
        or nodes.last_name(node.function) != name
        or name in names.NO_COPYING_TWIN
    ):
        return None
    forms = twins.twin_forms(site.writes[0])
    return codemods.drop_underscore if forms and forms[0].returns != "constant" else None


def _layer_that_copies(context: Context, site: WriteSite) -> Fix | None:
    """Turn a layer's `inplace` off."""
    layer = site.layer()
    if not layer or layer.cls or site.is_dropped:
        return None
    constructor, facts = layer.made.node, operators.layer(layer.layer)
    if type(constructor) is not nodes.Call or not facts or "inplace" not in facts.constructor:
        return None
    position = facts.constructor.index("inplace")
    if constructor.keyword("inplace"):
        codemod = codemods.set_keyword("inplace", "False")
    elif position < len(constructor.arguments) and not any(
        given.keyword for given in constructor.arguments[: position + 1]
    ):
        codemod = codemods.set_argument(position, "False")
    else:
        return None
    return make_fix(
        f"pass `inplace=False` to the layer ({context.line(layer.made)})",
        context.edit.expression(constructor, codemod),
        safe=site.is_layer_unseen(layer),
        caveat=_CAVEAT,
    )


def copy_first(context: Context, place: Place, saves: list[Save]) -> Fix | None:
    """`y = y.clone()` before the statement."""
    site = _site(context, place)
    name = site.target_name()
    if not name or site.makes_one_of(saves) or not site.holds_tensor(name):
        return None
    if not isinstance(site.statement, SIMPLE_STATEMENTS):
        return None
    code = f"{name} = {name}.clone()"
    edit = context.edit.line_before(site.statement, code)
    return make_fix(
        f"write `{code}` first", edit, safe=site.is_unseen(name), tensors=[(place, name)]
    )


def save_a_copy(context: Context, overwrites: list[Overwrite]) -> Fix | None:
    """Give each saving operation a tensor of its own. Every name still sees the write."""
    spans: dict[nodes.Node, Place] = {}
    for found in overwrites:
        more = aliases.spans_to_clone(found.save, found.write)
        if not more or found.write.in_backward_of:
            return None
        spans.update(more)
    # An expression that holds another is left for the next round.
    inner = [
        span
        for span in spans
        if not any(
            other is not span and span.start <= other.start and other.end <= span.end
            for other in spans
        )
    ]
    edits = [context.edit.expression(span, codemods.call_method("clone")) for span in inner]
    first = min(inner, key=lambda span: span.start)
    line = context.line(first)
    calls, writes = _pass_throughs(context, spans[first]), [found.write for found in overwrites]
    # Where a call gives back its input, the copy would keep the write from that too.
    safe = not any(calls.is_irreplaceable(write.tensor) for write in writes) and all(
        span is spans[span].node and _site(context, write.place).is_unseen_in(tensor, write)
        for span in inner
        for tensor in calls.inputs_returned(spans[span])
        for write in writes
    )
    return make_fix(
        f"add `.clone()` to {context.quote(first)} ({line})",
        *edits,
        safe=safe,
        is_general=True,
        tensors=[(spans[span], span) for span in inner],
    )
