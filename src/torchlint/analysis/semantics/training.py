"""Grad modes, backward passes and optimizers."""

from bisect import bisect_right

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.reach import leading_to, walk
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Function,
    GradMode,
    Instance,
    Optimizer,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import accelerate, autograd, lightning, networks, transformers
from torchlint.analysis.semantics.conditions import as_bool, is_none, truth
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge.training import BACKWARD_METHODS


def _flag(m: Machine, value: Value | None, default: Guard) -> Guard:
    return default if value is None else m.logic.choose(is_none(m, value), default, truth(m, value))


@models("torch.no_grad")
def _no_grad(m: Machine, call: Call) -> Value:
    return GradMode(FALSE)


@models("torch.enable_grad")
def _enable_grad(m: Machine, call: Call) -> Value:
    return GradMode(TRUE)


@models("torch.inference_mode")
def _inference_mode(m: Machine, call: Call) -> Value:
    return GradMode(m.logic.negate(_flag(m, call.get(0, "mode"), TRUE)), is_inference=True)


@models("torch.set_grad_enabled")
def _set_grad_enabled(m: Machine, call: Call) -> Value:
    enabled = _flag(m, call.get(0, "mode"), TRUE)
    m.grad = m.logic.choose(m.path, enabled, m.grad)
    return GradMode(enabled)


@models("torch.is_grad_enabled")
def _is_grad_enabled(m: Machine, call: Call) -> Value:
    return as_bool(m.grad)


@models(
    "torch.autograd.graph.allow_mutation_on_saved_tensors",
    "torch.autograd.graph.saved_tensors_hooks",
    "torch.autograd.graph.save_on_cpu",
)
def _saved_tensor_hooks(m: Machine, call: Call) -> Value:
    """Versions are not checked under these, so what is computed there is left out of the graph."""
    return GradMode(m.logic.both(m.grad, m.logic.negate(m.logic.atom("given"))))


def _run_backward(
    m: Machine, kind: str, outputs: Value, call: Call, first: int, inputs: Value | None
) -> Backward:
    """`first` is the position of `retain_graph`, which `create_graph` follows."""
    retains = _flag(
        m, call.get(first, "retain_graph"), _flag(m, call.get(first + 1, "create_graph"), FALSE)
    )
    if call.more_keywords or call.unplaced:
        retains = m.logic.either(retains, m.logic.atom("doubtful"))
    tensors = autograd.tensors_in(m, outputs)
    # A run in which the outputs need no grad fails for that reason, so it can be left aside.
    guard = m.logic.both(m.path, autograd.needs_grad(m, tensors) or TRUE)
    event = Backward(
        call.place, guard, m.tick(), kind, autograd.edges_to(m, tensors), m.logic.negate(retains)
    )
    if inputs is not None and inputs is not NONE:
        targets = [tensor for _, tensor in autograd.tensors_in(m, inputs)]
        targets += [
            behind
            for tensor in targets
            for _, behind in networks.parameters_behind(m, tensor.storage)
        ]
        event.inputs = [tensor.history.node for tensor in targets if tensor.history.node]
    m.is_speculative = False
    return m.journal.add(event)


def backward(m: Machine, outputs: Value, call: Call) -> Value:
    _run_backward(m, "backward", outputs, call, 1, call.get(3, "inputs"))
    return NONE


@models("torch.autograd.backward")
def _backward_function(m: Machine, call: Call) -> Value:
    _run_backward(m, "backward", call.get(0, "tensors") or NONE, call, 2, call.get(5, "inputs"))
    return NONE


@models("torch.autograd.grad")
def _grad(m: Machine, call: Call) -> Value:
    outputs = call.get(0, "outputs") or NONE
    _run_backward(m, "grad", outputs, call, 3, call.get(1, "inputs") or Unknown())
    gradients: list[Value] = []
    grad, m.grad = m.grad, _flag(m, call.get(4, "create_graph"), FALSE)
    for _ in range(2):
        # Which of the old nodes a gradient's own graph leads to is not worked out.
        history = autograd.record(
            m, "autograd.grad", call.place, autograd.tensors_in(m, outputs), True
        )
        if history.node:
            doubt = m.logic.atom("doubtful")
            history.node.parents = [
                (m.logic.both(doubt, guard), node) for guard, node in history.node.parents
            ]
        history.is_uncertain = False
        gradients.append(autograd.fresh(m, "autograd.grad", call.place, history))
    m.grad = grad
    return m.sequence("tuple", gradients, exact=False)


def optimizer(m: Machine, call: Call) -> Value:
    m.budget.only_builds = False
    return Optimizer(call.place, autograd.tensors_in(m, call.get(0, "params") or NONE))


def call_optimizer(m: Machine, receiver: Optimizer, name: str, call: Call) -> Value:
    if name == "add_param_group":
        added = autograd.tensors_in(m, call.get(0) or NONE)
        receiver.parameters += [(m.logic.both(m.path, guard), tensor) for guard, tensor in added]
    elif name == "step":
        closure = call.get(0, "closure")
        result = m.call(closure, call.of()) if isinstance(closure, Function | Bound) else NONE
        for guard, tensor in receiver.parameters:
            for present, parameter in [
                (TRUE, tensor),
                *networks.parameters_behind(m, tensor.storage),
            ]:
                where = m.logic.all_of(guard, present, parameter.history.needs_grad)
                if parameter.storage.saves and where:
                    autograd.write_untracked(m, parameter, where, "step", call.place).by = receiver
        return result
    return Unknown()


def call_unknown_optimizer(m: Machine, receiver: Unknown, name: str, place: Place) -> None:
    """What is zeroed and then stepped owns one of the networks that got gradients in between."""
    if name == "zero_grad":
        m.zeroed[receiver] = m.tick()
    if name != "step" or receiver not in m.zeroed:
        return
    logic = m.logic
    backwards = m.journal.all(Backward)
    start = bisect_right(backwards, m.zeroed[receiver], key=lambda event: event.time)
    since = [event for event in backwards[start:] if m.possible(event.guard)]
    # Each network, by the saved parameters that the step could spoil.
    saved = {
        save.storage
        for event in since
        for node in leading_to(walk(logic, event.roots), event.inputs)
        for save in node.saves
        if save.storage.role == "parameter"
    }
    owners = dict.fromkeys(
        _network_around(storage.owner) if storage.owner else None
        for storage in sorted(saved, key=lambda storage: storage.saves[0].time)
    )
    roots = [owner for owner in owners if isinstance(owner, Instance | Unknown)]
    if len(roots) < len(owners) or any(type(root) is Instance for root in roots):
        return  # it may own any part of these
    trainable = [networks.stand_in_weights(m, root).history.needs_grad for root in roots]
    owned = [
        logic.both(needs, m.fact((receiver, "owns", root), "doubtful"))
        for root, needs in zip(roots, trainable, strict=True)
    ]
    undecided = logic.negate(logic.any_of(owned))
    for root, guard in zip(roots, owned, strict=True):
        for present, parameter in networks.parameters(m, root, logic.either(guard, undecided)):
            if parameter.storage.saves:
                autograd.write_untracked(m, parameter, present, "step", place)


def _network_around(part: Value) -> Value:
    """The outermost holder that is a module itself, not a tuple or an object that keeps several."""
    parents = [
        parent
        for parent in networks.with_parents(part)
        if parent is part or networks.is_module(parent)
    ]
    return parents[-1]


def call_framework(m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
    """A method of a gradient scaler, an accelerator or a trainer that is out of sight."""
    if result := (
        lightning.call_inherited(m, receiver, name, call)
        or accelerate.call_method(m, receiver, name, call)
        or transformers.call_method(m, receiver, name, call)
    ):
        return result
    first = call.get(0)
    if first is None:
        return None
    if name == "step" and type(first) is Unknown:
        call_unknown_optimizer(m, first, name, call.place)
    if name == "step" and any(type(option) is Optimizer for _, option in options_of(first)):
        return m.call_method(first, "step", call.of())
    if name != "scale" and name not in BACKWARD_METHODS:
        return None
    if not any(tensor.history.node for _, tensor in autograd.tensors_in(m, first)):
        return None
    if name == "scale":
        return m.call_method(first, "clone", call.of()) if len(call.positional) == 1 else None
    return backward(m, first, call.passing([]))
