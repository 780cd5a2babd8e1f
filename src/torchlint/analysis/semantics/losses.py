"""What counts as a loss."""

from torchlint.analysis.model.values import External, GraphNode, Value, options_of
from torchlint.analysis.semantics import autograd
from torchlint.ir import nodes
from torchlint.knowledge import training

_LONGEST_DETOUR = 3  # operations after a loss's reduction, as in `-weight * terms.mean()`
# What a criterion is made with if it is written by hand.
_LOGARITHMS = frozenset({"log", "log_softmax", "logsumexp", "logsigmoid", "softplus"})


def is_criterion(operation: str) -> bool:
    """Whether an operator or a layer is one of torch's loss functions."""
    return bool(training.LOSS.fullmatch(operation))


def is_part_of_criterion(node: GraphNode) -> bool:
    """Whether a node shows a loss more surely than a reduction, which a metric has too."""
    return node.operation in _LOGARITHMS or is_criterion(node.operation)


def is_loss(result: Value) -> bool:
    """Whether a value is reduced to a number that keeps its graph."""
    tensors = (autograd.known_tensor(option) for _, option in options_of(result))
    return any(is_reduced(tensor.history.node) for tensor in tensors if tensor)


def is_reduced(node: GraphNode | None, detour: int = _LONGEST_DETOUR) -> bool:
    if node is None or node.place is None:
        return False
    if node.operation in ("mean", "sum"):
        written = node.place.node
        return type(written) is nodes.Call and len(written.arguments) <= _operand_count(node)
    if is_criterion(node.operation):
        return True
    is_arithmetic = node.operation.startswith("__") and bool(detour and node.parents)
    return is_arithmetic and all(is_reduced(parent, detour - 1) for _, parent in node.parents)


def _operand_count(node: GraphNode) -> int:
    """Any further argument names the dimensions that are reduced."""
    inputs = (node.place and node.place.inputs) or []
    return sum(type(subject) is External for _, subject in inputs[:1])
