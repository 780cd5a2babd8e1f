"""Run a subclass of transformers' Trainer as its loop does: a step for each batch."""

from torchlint.analysis.interpret import classes
from torchlint.analysis.model.events import Backward, Iteration
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Function, Instance, Unknown, Value
from torchlint.analysis.plan import signatures
from torchlint.analysis.semantics import autograd, containers, networks
from torchlint.knowledge.hugging_face import is_trainer

# Each takes the model that is being trained, and a batch.
STEPS = ("compute_loss", "training_step")


def is_subclass(m: Machine, instance: Instance) -> bool:
    return bool(instance.cls and any(map(is_trainer, classes.library_bases(m, instance.cls))))


def train(instance: Instance, name: str, m: Machine) -> None:
    step = instance.cls and classes.find(m, instance.cls, name)
    if type(step) is not Function:
        return
    model, loop = Unknown(), m.here(step.node)
    networks.confirm_module(m, model)

    def run_batch(_: Value) -> None:
        iteration = m.journal.add(Iteration(loop, m.path, m.tick(), None))
        call = signatures.call_of(m, step, skip=1)
        call.positional[:1] = [model]
        loss = m.call_method(instance, name, call)
        if name == "compute_loss":  # `training_step` runs its own
            roots = autograd.edges_to(m, autograd.tensors_in(m, loss))
            m.journal.add(Backward(call.place, m.path, m.tick(), "framework", roots, TRUE))
        iteration.end = m.tick()

    containers.for_each(m, m.sequence("iterator", [Unknown(), Unknown()], exact=False), run_batch)
