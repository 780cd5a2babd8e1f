"""What is assumed of the training that code out of sight does with an entry's result."""

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import (
    Function,
    GraphNode,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import autograd
from torchlint.analysis.semantics.losses import is_loss

_SUMS = frozenset({"__add__", "__iadd__", "add", "add_"})


def assume_backward(
    m: Machine, call: Call, result: Value, presumed: Function | None = None
) -> None:
    """Record a backward from a call's result, unless the call has run its own."""
    if not any(event.kind == "backward" for event in m.journal.since(call.place.time, Backward)):
        roots = autograd.edges_to(m, autograd.tensors_in(m, result))
        m.journal.add(
            Backward(call.place, m.path, m.tick(), "assumed", roots, FALSE, None, presumed)
        )


def let_input_need_grad(m: Machine, call: Call) -> Guard:
    """The doubtful atom for "the first argument is an activation, not data"."""
    first, atom = call.get(0), m.logic.atom("doubtful")
    if type(first) is Unknown and not first.kind and not first.default:
        history = autograd.as_tensor(first).history
        history.node, history.needs_grad = GraphNode("input", call.place, 0, TRUE, []), atom
    return atom


def is_fed_activations(m: Machine, call: Call, result: Value) -> bool:
    """Whether a forward is a loss without weights, or a block that adds to its input."""
    reach = behind(autograd.edges_to(m, autograd.tensors_in(m, result)))
    if not any(node.place is None for node in reach):
        return is_loss(result)
    inputs = {node for node in reach if node.place is call.place}
    return any(node.operation in _SUMS and _is_residual(node, inputs) for node in reach if inputs)


def _is_residual(total: GraphNode, inputs: set[GraphNode]) -> bool:
    """One term is the input itself, and another is computed from it and from weights."""
    others = [edge for edge in total.parents if edge[1] not in inputs]
    if len(others) == len(total.parents):
        return False
    reach = behind(others)
    return not inputs.isdisjoint(reach) and any(node.place is None for node in reach)
