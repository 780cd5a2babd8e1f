"""Run a LightningModule as its Trainer does: `training_step` in a loop, between its hooks."""

from torchlint.analysis.interpret import attributes, classes
from torchlint.analysis.model.events import Backward, Iteration
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Const, Function, Instance, Mapping, Unknown, Value
from torchlint.analysis.plan import objectives, signatures
from torchlint.analysis.semantics import autograd, containers, distributed, lightning, preparing
from torchlint.analysis.semantics.conditions import settled

_BEFORE_FIT = ("setup", "configure_model", "on_fit_start", "on_train_start", "on_train_epoch_start")
_BEFORE_STEP = ("on_before_batch_transfer", "on_after_batch_transfer", "on_train_batch_start")
_BEFORE_BACKWARD = ("training_step_end", "on_before_zero_grad", "on_before_backward")
_AFTER_BACKWARD = ("on_after_backward", "on_before_optimizer_step", "optimizer_step")


def is_fitted(m: Machine, instance: Instance) -> bool:
    """Whether each batch gets one plain `training_step`, and the Trainer's own backward."""
    step = _method(m, instance, "training_step")
    if step is None or not lightning.is_module(instance) or _method(m, instance, "backward"):
        return False
    # With a further argument, old releases call it for each optimizer or each split of a batch.
    return sum(not parameter.kind for parameter in step.node.parameters) <= 3


def fit(instance: Instance, m: Machine) -> None:
    step = _method(m, instance, "training_step")
    assert step
    _run_hooks(m, instance, *_BEFORE_FIT)
    loop = m.here(step.node)
    if configure := _method(m, instance, "configure_optimizers"):
        call = signatures.call_of(m, configure, skip=1)
        lightning.keep_optimizers(m, instance, m.call_method(instance, configure.node.name, call))
    is_manual = _is_manual(m, instance)
    wrapping = None if is_manual else preparing.fitted(m, instance)

    def run_batch(index: Value) -> None:
        iteration = m.journal.add(Iteration(loop, m.path, m.tick(), None))
        _run_hooks(m, instance, *_BEFORE_STEP)
        call = signatures.call_of(m, step, skip=1)
        call.positional[1:2] = [index] * len(call.positional[1:2])
        with distributed.through(m, wrapping, call.place):
            result = m.call_method(instance, "training_step", call)
        if is_manual:
            objectives.assume_backward(m, call, result)
        else:
            _optimize(m, instance, call, result)
        _run_hooks(m, instance, "on_train_batch_end")
        iteration.end = m.tick()

    indices = m.sequence("iterator", [Const(0), containers.counter()], exact=False)
    containers.for_each(m, indices, run_batch)


def _optimize(m: Machine, instance: Instance, call: Call, result: Value) -> None:
    """What the Trainer does with the loss, unless the step has run a backward of its own."""
    has_own = any(event.kind == "backward" for event in m.journal.since(call.place.time, Backward))
    for optimizer in lightning.optimizers_of(m, instance) or [Unknown()]:
        m.call_method(optimizer, "zero_grad", call.of())
    if has_own:
        return
    _run_hooks(m, instance, *_BEFORE_BACKWARD)
    loss = m.spread(result, lambda r: r.slots.get("loss", r) if type(r) is Mapping else r)
    roots = autograd.edges_to(m, autograd.tensors_in(m, loss))
    m.journal.add(Backward(call.place, m.path, m.tick(), "framework", roots, TRUE))
    _run_hooks(m, instance, *_AFTER_BACKWARD)


def _is_manual(m: Machine, instance: Instance) -> bool:
    assert instance.cls
    name = "automatic_optimization"
    if not (attributes.own_attribute(m, instance, name) or classes.find(m, instance.cls, name)):
        return False
    flag = settled(m, m.attribute(instance, name, instance.cls.node))
    return not (type(flag) is Const and flag.value)


def _method(m: Machine, instance: Instance, name: str) -> Function | None:
    found = instance.cls and classes.find(m, instance.cls, name)
    return found if type(found) is Function else None


def _run_hooks(m: Machine, instance: Instance, *names: str) -> None:
    for name in names:
        if hook := _method(m, instance, name):
            m.call_method(instance, name, signatures.call_of(m, hook, skip=1))
