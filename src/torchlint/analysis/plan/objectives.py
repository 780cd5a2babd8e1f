"""What is assumed of the training that code out of sight does with an entry's result."""

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import (
    External,
    Function,
    GraphNode,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd
from torchlint.ir import nodes
from torchlint.knowledge import training

_SUMS = frozenset({"__add__", "__iadd__", "add", "add_"})
_LONGEST_DETOUR = 3  # operations after a loss's reduction, as in `-weight * terms.mean()`


def assume_backward(
    m: Machine, call: Call, result: Value, presumed: Function | None = None
) -> None:
    """Unless the call has run its own, after which the result is only for the record."""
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


def is_loss(result: Value) -> bool:
    """Whether a result is reduced to a number that keeps its graph."""
    tensors = (autograd.known_tensor(option) for _, option in options_of(result))
    return any(_is_reduced(tensor.history.node, _LONGEST_DETOUR) for tensor in tensors if tensor)


def _is_reduced(node: GraphNode | None, detour: int) -> bool:
    if node is None or node.place is None:
        return False
    if node.operation in ("mean", "sum"):
        written = node.place.node
        return type(written) is nodes.Call and len(written.arguments) <= _operand_count(node)
    if training.LOSS.fullmatch(node.operation):
        return True
    is_arithmetic = node.operation.startswith("__") and bool(detour and node.parents)
    return is_arithmetic and all(_is_reduced(parent, detour - 1) for _, parent in node.parents)


def _operand_count(node: GraphNode) -> int:
    """Any further argument names the dimensions that are reduced."""
    inputs = (node.place and node.place.inputs) or []
    return sum(type(subject) is External for _, subject in inputs[:1])


def is_fed_activations(m: Machine, call: Call, result: Value) -> bool:
    """Whether it is a loss without weights, or a block that adds something to its input."""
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
