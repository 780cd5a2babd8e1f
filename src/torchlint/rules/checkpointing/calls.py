"""What the rules about calls of `checkpoint` share."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import GraphNode
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context

NON_REENTRANT_SINCE = (1, 11)


def segments(context: Context) -> Iterator[Segment]:
    """The checked file's checkpoints that run with grad on."""
    return (segment for segment in context.own_events(Segment) if segment.grad)


def reentrant_segments(context: Context) -> Iterator[Segment]:
    return (segment for segment in segments(context) if segment.reentrant)


def is_backpropagated(context: Context, segment: Segment, since: int = 0) -> bool:
    return any(context.graph.reaching(segment.output_nodes, since))


def leave_reentrant_mode(
    context: Context, segment: Segment, *, is_broken: bool = False
) -> Fix | None:
    """`use_reentrant=False`. It can break working code, so it is safe only where nothing works."""
    node, target = segment.place.node, context.environment.torch
    if type(node) is not nodes.Call:
        return None
    given = node.keyword("use_reentrant")
    if given is None and (
        segment.call.more_keywords
        or node.keyword("**")
        or (target and target < NON_REENTRANT_SINCE)
    ):
        return None
    if given is None and segment.api == "checkpoint_sequential" and len(node.arguments) > 3:
        return None
    edit = context.edit.expression(node, codemods.set_keyword("use_reentrant", "False"))
    is_literal = given is None or type(given.value) is nodes.Literal
    return make_fix("pass `use_reentrant=False`", edit, safe=is_broken and is_literal)


def hidden_input_failure(
    context: Context, segment: Segment, guard: int, hidden: GraphNode
) -> tuple[str, bool] | None:
    """What comes of history that a reentrant checkpoint cannot see, and whether it always does."""
    logic = context.logic
    for backward, shared in context.segments.walked_twice(segment, guard, hidden):
        where = logic.both(segment.guard, backward.guard)
        if logic.can_happen(where, shared):
            return "backward() will raise on its second pass through that graph", logic.must_happen(
                where, shared
            )
    if (
        not segment.input_needs_grad
        and not segment.input_is_uncertain
        and is_backpropagated(context, segment)
    ):
        return "no gradient will reach it", False
    return None
