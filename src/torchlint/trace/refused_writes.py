"""Explaining a write that torch refuses at once: to a leaf, or to a restricted view."""

import re

from torch import Tensor

from torchlint.trace.findings import Finding
from torchlint.trace.ledger import STAMP, Ledger, node_of
from torchlint.trace.naming import parameter_name
from torchlint.trace.segments import Segment
from torchlint.trace.stacks import Stack

LEAF = "leaf Variable that requires grad is being used in an in-place operation"
VIEW = re.compile(r"(?:is a view|view was created in \w+ mode) and (is being|its base)")


def explain_refused_write(
    error: str,
    operation: str,
    tensors: list[Tensor],
    stack: Stack,
    layer: Stack | None,
    recomputed: Segment | None,
    ledger: Ledger,
) -> Finding | None:
    layer_place = (layer, "`inplace=True` is set here")
    if LEAF in error:
        leaves = (t for t in tensors if t.requires_grad and node_of(_base(t)) is None)
        record = next(map(ledger.record, leaves), None)
        if recomputed and any(held.record is record for held in recomputed.inputs):
            message = (
                f"`{operation}` changes an argument of a checkpoint in place, which its "
                "recomputation cannot do; write to a copy instead"
            )
            others = layer_place, (recomputed.stack, "the checkpoint")
            return Finding("TL208", message, stack, others)
        name = parameter_name(ledger, record)
        what = f"the parameter `{name}`" if name else "a leaf that requires grad"
        message = (
            f"`{operation}` writes to {'a view of ' * ('a view of' in error)}{what}; "
            "write to a `clone()`, or under `torch.no_grad()` if this is an update"
        )
        origin = (record.origin if record else None, "the leaf comes from here")
        return Finding("TL105", message, stack, (layer_place, origin))
    if not (view := VIEW.search(error)):
        return None
    views = [tensor for tensor in tensors if tensor._is_view()]
    if view[1] == "its base":
        for record in map(ledger.record, views):
            if record and record.writes:
                write = record.writes[-1]
                message = (
                    f"`{write.operation}` writes to the base of a view that autograd cannot "
                    "follow; write to a `clone()`"
                )
                return Finding("TL106", message, write.stack, ((stack, "the view is used here"),))
        return None
    maker, made = _view_origin(views[0], ledger) if views else ("", None)
    message = (
        f"`{operation}` writes to a view{maker}, which autograd cannot follow; "
        "use the out-of-place form, or write to a `clone()`"
    )
    return Finding("TL106", message, stack, (layer_place, (made, "the view comes from here")))


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _view_origin(view: Tensor, ledger: Ledger) -> tuple[str, Stack | None]:
    if (node := node_of(view)) is None:
        record = ledger.record(view)
        return " that was made without grad", record.viewed_without_grad if record else None
    if stamp := node.metadata.get(STAMP):
        is_hook = stamp.operation == "BackwardHookFunction"
        maker = "a module's backward hook" if is_hook else f"`{stamp.operation}`"
        return f" from {maker}", stamp.stack
    return "", None
