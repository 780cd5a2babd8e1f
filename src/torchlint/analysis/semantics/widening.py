"""One value in place of more than the analysis keeps apart."""

from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Choice,
    Class,
    Function,
    GraphNode,
    History,
    Options,
    Storage,
    Tensor,
    Unknown,
)
from torchlint.analysis.semantics import autograd, choices

MERGED = "one of several results"


def stand_in(m: Machine, options: Options) -> Unknown:
    """Nothing is known of it, but its gradient still reaches whichever option it is."""
    if any(isinstance(v, Class | Function) or getattr(v, "cls", None) for _, v in options):
        choices.note_too_many(m)
    tensors = autograd.tensors_in(m, Choice(options))
    if not (edges := autograd.edges_to(m, tensors)):
        return Unknown(doubtful=True)
    for _, tensor in tensors:
        tensor.storage.is_exposed = True
    place = m.frame.called_at or m.here(m.frame.scope.module.ir)
    node = GraphNode(MERGED, place, m.tick(), TRUE, edges)
    history = History(node, autograd.needs_grad(m, tensors), is_uncertain=True)
    storage = Storage(m.clock, is_tensor=False, is_exposed=True)
    return Unknown(doubtful=True, tensor=Tensor(storage, history))
