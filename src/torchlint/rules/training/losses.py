"""Where the input of a loss comes from."""

from collections.abc import Callable
from typing import NamedTuple

from torchlint.analysis.model.events import Operation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, GraphNode, Tensor, options_of
from torchlint.analysis.query.queries import tensor_of
from torchlint.analysis.query.runs import Case, Runs
from torchlint.knowledge import training


class Maker(NamedTuple):
    name: str
    place: Place


def made_by(runs: Runs, loss: Operation, matches: Callable[[str], object]) -> Maker | None:
    """The operation of a matching name that gave the input its values, if one did in every run."""
    found = []
    for guard, option in options_of(loss.arguments.get("input", NONE)):
        makers = _makers(tensor) if (tensor := tensor_of(option)) else []
        if makers and all(maker and matches(maker.name) for maker in makers):
            found.append((Case(guard), makers[0]))
    always = runs.must_happen(runs.any_of(case for case, _ in found), given=[loss])
    return found[0][1] if always else None


def _makers(tensor: Tensor) -> list[Maker | None]:
    """What computed a tensor's values, before any copies. None stands for what is not known."""
    storage, node = tensor.storage, tensor.history.node
    if storage.writes or not storage.place:
        return []
    if node is None or node.place is not storage.place:
        return [Maker(storage.made_by, storage.place)]
    found: list[Maker | None] = []
    pending = [node]
    for each in pending:
        if each.operation in training.COPIES and each.parents:
            pending += {parent: 0 for _, parent in each.parents if parent not in pending}
        else:
            found.append(Maker(_name(each), each.place) if each.place else None)
    return found


def _name(node: GraphNode) -> str:
    is_of_logarithms = all(parent.operation in training.LOG_SOFTMAXES for _, parent in node.parents)
    return "softmax" if node.operation == "exp" and is_of_logarithms else node.operation
