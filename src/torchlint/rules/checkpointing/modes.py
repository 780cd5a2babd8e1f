"""Changing the mode of a `checkpoint` call, and when that is safe."""

from torchlint.analysis.model.events import Segment
from torchlint.analysis.query.segments import HiddenInput
from torchlint.core.diagnostics import Fix
from torchlint.core.environment import Version
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context

_PACKAGE = "torch.utils.checkpoint"
NON_REENTRANT_SINCE = (1, 11)
_MODE_SINCE = {"checkpoint": NON_REENTRANT_SINCE, "checkpoint_sequential": (2, 0)}


def has_unseen_callers(context: Context, segment: Segment) -> bool:
    """Whether another file may run this call, with other arguments or a model that it froze."""
    around = context.at(segment.place).surroundings
    return segment.place.function is not None and bool(around.importers())


def always_calls_torch(context: Context, segment: Segment) -> bool:
    """Whether the call names torch's own function, and no variable or patch stands in between."""
    name, file = f"{_PACKAGE}.{segment.api}", context.at(segment.place)
    is_named = any(call is segment.place.node for _, call in file.references.calls(name))
    return is_named and not file.surroundings.files_using(name, kinds=("assign",))


def leave_reentrant_mode(
    context: Context, segment: Segment, *, is_broken: bool = False, needs: Version = (0, 0)
) -> Fix | None:
    """`use_reentrant=False`. It can break working code, so it is safe only where nothing works.

    `needs` is the release from which it cures the fault, if that is later than the keyword.
    """
    node = segment.place.node
    if type(node) is not nodes.Call or segment.api not in _MODE_SINCE:
        return None
    torch, since = context.environment.releases(), max(needs, _MODE_SINCE[segment.api])
    given = node.keyword("use_reentrant")
    may_be_hidden = (
        segment.call.more_keywords
        or node.keyword("**")
        or (segment.api == "checkpoint_sequential" and len(node.arguments) > 3)
    )
    if not torch.may_be_from(since) or (given is None and may_be_hidden):
        return None
    edit = context.edit.expression(node, codemods.set_keyword("use_reentrant", "False"))
    # An older torch refuses the keyword also under no_grad, where the call works today.
    is_accepted = not torch.declared_before(since) if given is None else is_literal(given)
    safe = is_broken and is_accepted and always_calls_torch(context, segment)
    return make_fix("pass `use_reentrant=False`", edit, safe=safe)


def or_other_mode(segment: Segment, advice: str) -> str:
    """A hand-written checkpoint has only one mode."""
    other = "use torch's checkpoint with" if segment.is_hand_written else "pass"
    return f"{advice}, or {other} use_reentrant=False"


def is_literal(argument: nodes.Argument | None) -> bool:
    return argument is not None and type(argument.value) is nodes.Literal


def consequence(hidden: HiddenInput) -> str:
    if hidden.always_fails:
        return "backward() will go through its graph twice, and raise"
    if hidden.is_walked_twice:
        return "backward() raises if anything else trains through its graph too"
    return "no gradient will reach it"


def reveal_hidden_inputs(context: Context, segment: Segment) -> Fix | None:
    is_broken = context.segments.always_raises(segment) and not has_unseen_callers(context, segment)
    return leave_reentrant_mode(context, segment, is_broken=is_broken)
