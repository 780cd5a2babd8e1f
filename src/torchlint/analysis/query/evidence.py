"""What the graph proves, as against what it assumes of code that is out of sight."""

from torchlint.analysis.model.logic import TRUE, Guard, Logic
from torchlint.analysis.model.reach import walk
from torchlint.analysis.model.values import Edges, GraphNode, Unknown
from torchlint.analysis.query import queries


def parents_in_sight(node: GraphNode) -> Edges:
    """Unseen code may not pass gradients on."""
    return [] if node.is_guessed else node.parents


def certain_parents(node: GraphNode) -> Edges:
    """The parts of what unseen code returns need not share a graph."""
    return [] if node.is_part else parents_in_sight(node)


def is_freed(node: GraphNode) -> bool:
    """Whether a backward through it is sure to free something that a second one needs."""
    while node.is_part and node.parents:
        node = node.parents[0][1]
    return node.single_use and supposed_layer(node) is None


def needs_grad(logic: Logic, node: GraphNode | None) -> Guard:
    """The runs in which something other than a supposed layer makes a result require grad."""
    reach = walk(logic, [(TRUE, node)] if node else [], certain_parents)
    layers = [layer.network for behind in reach if (layer := supposed_layer(behind))]
    supposed = {layer.weights.history.node for layer in layers if layer and layer.weights}
    return logic.any_of(
        guard for behind, guard in reach.items() if not behind.parents and behind not in supposed
    )


def supposed_layer(node: GraphNode) -> Unknown | None:
    """What the node is a call of, if nothing but that call suggests that it has weights."""
    for save in node.saves:
        layer = save.storage.owner
        if type(layer) is Unknown and layer.network and layer.network.weights:
            parents = [held for held in queries.with_parents(layer) if type(held) is Unknown]
            if layer.network.weights.storage is save.storage:
                # Only a module can be both called and moved to a device.
                is_module = layer.network.moves or any(map(queries.is_module, parents))
                return None if is_module else layer
    return None
