"""Explaining "backward through the graph a second time": the first one, and what was carried."""

from typing import NamedTuple

from torch import Tensor

from torchlint.trace.findings import Finding
from torchlint.trace.graph import Visit, unpacking_errors, walk
from torchlint.trace.ledger import FREED_BY, Node
from torchlint.trace.segments import Segment
from torchlint.trace.stacks import Stack

SECOND_TIME = "Trying to backward through the graph a second time"


class Freeing(NamedTuple):
    """A backward that has ended. Nodes hold it, so it holds none of them."""

    stack: Stack
    # The reentrant checkpoint whose own backward this is.
    checkpoint: Segment | None


class Backward(NamedTuple):
    roots: list[Node]
    stack: Stack
    checkpoint: Segment | None
    # Without those that only accumulate a leaf's gradient.
    nodes: list[Node]
    # The tensors to whose `.grad` it adds.
    leaves: list[Tensor]
    # It runs within another backward.
    is_nested: bool


def explain_second_backward(backward: Backward) -> Finding:
    carried = _carried(walk(backward.roots))
    if carried is None:
        message = "this backward goes through a graph that was freed before the trace began"
        return Finding("TL104", message, backward.stack)
    first: Freeing = carried.node.metadata[FREED_BY]
    made = carried.stamp and carried.stamp.stack
    used = (carried.user and carried.user.stack, "the new graph uses it here")
    if segment := backward.checkpoint or first.checkpoint:
        code, how = "TL205", "that is not among its arguments"
        if segment.has_nested_inputs:
            code, how = "TL201", "inside a container"
        message = (
            f"this reentrant checkpoint uses a tensor {how}, and frees that tensor's graph while "
            "it is still needed; pass the tensor as an argument, or `use_reentrant=False`"
        )
        return Finding(code, message, segment.stack, ((made, "the tensor is made here"), used))
    if made and (kept := kept_from_init(made, backward)):
        return kept.with_places(used, (first.stack, "the first backward frees its graph"))
    is_same = first.stack.user == backward.stack.user
    earlier = "its previous run" if is_same else "an earlier one"
    message = (
        f"this backward goes through a graph that {earlier} has freed; `detach()` the tensor "
        "that is carried over, or compute it again"
    )
    freed = (None if is_same else first.stack, "the first backward frees the graph")
    others = freed, (made, "the carried tensor is made here"), used
    return Finding("TL104", message, backward.stack, others)


def kept_from_init(made: Stack, backward: Backward) -> Finding | None:
    """The report, if a constructor that has returned made this part of the graph."""
    running = {code for code, _ in backward.stack.user}
    for depth, (code, _) in enumerate(made.user):
        if code.co_name == "__init__" and code not in running:
            message = (
                "`__init__` keeps this result with its graph, so every step goes back through "
                "the same one; compute it in `forward`, or `detach()` it"
            )
            library = None if depth else made.library
            return Finding("TL102", message, made._replace(user=made.user[depth:], library=library))
    return None


def _carried(visits: list[Visit]) -> Visit | None:
    """Where the graph first enters a freed part that has lost something it needs."""
    is_sound: set[Node] = set()
    for visit in visits:
        if FREED_BY in visit.node.metadata and visit.node not in is_sound:
            below = walk([visit.node])
            if any(map(_has_lost_tensors, below)):
                return visit
            is_sound.update(node for node, _, _ in below)
    return None


def _has_lost_tensors(visit: Visit) -> bool:
    # These do not show what they have saved, or would recompute it.
    if visit.stamp and (visit.stamp.checkpoint or visit.stamp.held):
        return True
    return any(SECOND_TIME in error for _, error in unpacking_errors(visit.node))
