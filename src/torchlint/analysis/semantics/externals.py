"""Calls into code outside the project."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NO,
    Condition,
    Const,
    Function,
    GradMode,
    History,
    Instance,
    Network,
    Sequence,
    Unknown,
    Value,
    any_doubtful,
)
from torchlint.analysis.semantics import (
    autograd,
    checkpointing,
    collections,
    iteration,
    modules,
    networks,
    peft,
    placements,
    python,
    reflection,
    serialization,
    tensors,
    training,
    transforms,
)
from torchlint.analysis.semantics.conditions import changeable
from torchlint.analysis.semantics.operations import call_operator
from torchlint.analysis.semantics.registry import MODELS
from torchlint.knowledge import names, operators
from torchlint.knowledge.training import DATA_LOADER

# Importing these fills MODELS.
_MODEL_SOURCES = (peft, transforms, iteration, python, serialization)

_WITHOUT_GRADIENTS = (
    "numpy.",
    "builtins.",
    "os.",
    "time.",
    "logging.",
    "warnings.",
    "random.",
    "json.",
    "re.",
)


def is_known(name: str) -> bool:
    return name in MODELS or modules.is_layer(name) or operators.operator(name) is not None


def call(m: Machine, name: str, call_: Call) -> Value:
    if model := MODELS.get(name):
        return model(m, call_)
    package, _, last = name.rpartition(".")
    if name.startswith("torch."):
        if operator := operators.operator(name):
            return tensors.with_requires_grad(m, call_operator(m, last, operator, call_), call_)
        if modules.is_layer(name):
            return modules.construct(m, name, call_)
        is_layer_method = type(call_.get(0)) is Instance and modules.is_layer(package)
        if is_layer_method or (call_.positional and package == "torch.Tensor"):
            return modules.call_unbound(m, package, last, call_)
        if package == "torch.nn.init":
            return tensors.initialize(m, last, call_)
        if last.startswith("_foreach_") and last.endswith("_"):
            return tensors.write_each(m, last, call_)
        if last.endswith("Tensor"):
            return tensors.without_history(m, last, call_.place)
    if name in names.WRAPPERS:
        return modules.construct(m, name, call_)
    if name in names.FALSE_IN_TRAINING:
        return NO
    if name in names.CONSTANT_NUMBERS and not call_.values():
        return m.answers.setdefault(name, Unknown("number", origin=name))
    if name in names.TRANSPARENT:
        return call_.get(0) or Unknown()
    if package == "math":
        return Unknown("number")
    if name.startswith(_WITHOUT_GRADIENTS):
        if package in ("random", "numpy.random"):
            checkpointing.note_randomness(m, package, last, call_)
        doubtful = any_doubtful(call_.positional)
        return Unknown(origin=name, call=call_ if "numpy" in package else None, doubtful=doubtful)
    if last.startswith("is_") and not call_.values():
        return Condition(m.fact(name))
    if names.OPTIMIZER.fullmatch(name):
        return training.optimizer(m, call_)
    if last == "checkpoint_seq" and name.startswith("timm."):
        return checkpointing.checkpoint_each(m, call_)
    if followed := m.call_installed(name, call_):
        return followed
    if names.LIBRARY_MODEL.fullmatch(name):
        return Unknown(origin=name, call=call_, network=Network(is_confirmed=True))
    result = networks.opaque_call(m, name, call_.values(), call_.place)
    result.origin, result.call = name, call_
    if name == DATA_LOADER and result.tensor:
        # Its batches are data, though the unseen call that gave the dataset was taken for a layer.
        result.tensor.history = History(is_uncertain=True)
    return result


def call_unknown_method(m: Machine, receiver: Unknown, name: str, call_: Call) -> Value:
    """A method of something that may be a tensor, a module or anything else."""
    if receiver.kind or (
        name in names.TEXT_QUESTIONS and all(type(given) is Const for given in call_.values())
    ):
        kind = (
            "text"
            if receiver.kind == "text" and name in ("lower", "upper", "strip", "format", "replace")
            else ""
        )
        question = (name, *(getattr(given, "value", given) for given in call_.positional))
        answer: Value = Unknown(kind, doubtful=receiver.doubtful)
        if receiver.kind == "text" and receiver.default:
            usual = collections.call_method(m, receiver.default, name, call_)
            if type(usual) is Const:
                answer = changeable(usual)
            elif type(usual) is Sequence:
                parts = [(guard, changeable(part)) for guard, part in usual.items]
                answer = Sequence("list", parts, False, m.clock)  # other texts have more or fewer
        if name in ("lower", "upper") and type(answer) is Unknown:
            answer.uncased = receiver
        return receiver.members.setdefault(question, answer)
    if name in ("to", "update"):
        placements.forget_encoding(receiver)
    if autograd.known_tensor(receiver):
        return tensors.call_method(m, receiver, name, call_)
    reflection.doubt_state(m, receiver)
    if whole := reflection.stands_for(receiver):
        for part in networks.modules_in(whole):
            if part.cls and type(m.class_member(part.cls, name)) is Function:
                m.call_method(part, name, call_)
    if name in checkpointing.SEEDINGS:
        m.note_effect("seed", call_.place, receiver)
    if name == "enter_context" and type(manager := call_.get(0)) is GradMode:
        m.grad = manager.enabled
    if name in names.MODULE_METHODS and receiver.tensor:
        autograd.disown_history(receiver.tensor.history)
    training.call_unknown_optimizer(m, receiver, name, call_.place)
    has_history = receiver.tensor is not None and receiver.tensor.history.node is not None
    if not has_history and (
        result := training.call_framework(m, receiver, name, call_)
        or modules.call_unknown(m, receiver, name, call_)
    ):
        return result
    if name in ("sample", "sample_n") and receiver.origin.startswith("torch.distributions."):
        return tensors.without_history(m, name, call_.place)
    if not networks.is_module(receiver) and (has_history or name not in names.BUILTIN_METHODS):
        if name in tensors.SPECIAL_METHODS or operators.operator(f"Tensor.{name}"):
            return tensors.call_method(m, receiver, name, call_)
    child = m.attribute(receiver, name, call_.place.node)
    if type(child) is Unknown and _is_part_of_model(receiver):
        networks.network_of(m, child).is_called = True
        return networks.opaque_call(m, name, call_.values(), call_.place, child)
    arguments = [receiver, *call_.values()] if has_history else call_.values()
    qualified = f"{receiver.origin}.{name}" if receiver.origin else name
    result = networks.opaque_call(m, qualified, arguments, call_.place)
    result.doubtful |= receiver.doubtful
    result.origin, result.call = receiver.origin and qualified, call_
    return result


def _is_part_of_model(value: Unknown) -> bool:
    """Whether a value is a module, or is inside one whose code is out of sight."""
    parents = networks.with_parents(value)
    return any(type(parent) is Unknown and networks.is_module(parent) for parent in parents)
