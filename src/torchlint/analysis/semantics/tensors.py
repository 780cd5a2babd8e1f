"""Tensors' attributes, methods and constructors."""

from torchlint.analysis.model.events import Operation, Store
from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import Placement, always
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NO,
    NONE,
    YES,
    Choice,
    Const,
    GraphNode,
    History,
    Instance,
    Storage,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import (
    arrays,
    autograd,
    casts,
    forms,
    mixtures,
    networks,
    placements,
    results,
    training,
)
from torchlint.analysis.semantics.autograd import as_tensor, known_tensor
from torchlint.analysis.semantics.conditions import as_bool, ask, truth
from torchlint.analysis.semantics.operations import call_operator, write_all
from torchlint.analysis.semantics.registry import models
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.knowledge import placement as facts

# Attributes that describe a tensor, with the kind of their value.
DESCRIPTIONS = {"shape": "shape", "dtype": "dtype", "device": "device", "ndim": "number"}
PROPERTIES = frozenset(
    {*DESCRIPTIONS, "data", "grad", "requires_grad", "T", "mT", "H", "mH", "real", "imag"}
)
SPECIAL_METHODS = frozenset(
    {"backward", "requires_grad_", "detach_", "register_hook", "retain_grad"}
)


def are_tensors(value: Value) -> bool:
    if type(value) is Choice:
        return all(known_tensor(option) for _, option in value.options)
    return known_tensor(value) is not None


def is_operand(value: Value) -> bool:
    """Whether an operator on it may be one of torch's."""
    if type(value) is Unknown:
        return value.tensor is not None and (
            value.tensor.storage.is_tensor or value.tensor.history.node is not None
        )
    if type(value) is Choice:
        return any(is_operand(option) for _, option in value.options)
    return type(value) is Tensor


def without_history(m: Machine, operation: str, place: Place) -> Tensor:
    return autograd.fresh(m, operation, place)


def compared(m: Machine, name: str, left: Value, right: Value, place: Place) -> Tensor:
    result, operator = without_history(m, name, place), operators.operator(f"Tensor.__{name}__")
    if operator:
        form = operator.forms[0]
        arguments = dict(zip(form.operands, (left, right), strict=True))
        operands = {key: autograd.tensors_in(m, value) for key, value in arguments.items()}
        mixtures.note(m, name, form.typing, arguments, operands, place)
        result.placement = results.result(m, name, form, arguments, operands, place)
    return result


def attribute(m: Machine, tensor: Tensor, name: str, node: nodes.Node) -> Value | None:
    if name in DESCRIPTIONS:
        placements.note_not_number(tensor)
        return Unknown(DESCRIPTIONS[name], parent=tensor, name=name)
    if name == "data":
        # It has a version counter of its own.
        tensor.storage.is_exposed = True
        storage = Storage(m.tick(), "data", is_exposed=True)
        place = m.here(node)
        place.result = Tensor(storage, History(), placement=placements.of(tensor))
        if m.frame.in_project:
            m.journal.add(Operation(place, m.path, m.clock, name, {"input": tensor}, [], m.grad))
        return place.result
    if name == "requires_grad":
        history = tensor.history
        otherwise = ask(m, tensor, name) if history.is_uncertain else FALSE
        return as_bool(m.logic.either(history.needs_grad, otherwise))
    if name == "grad":
        return Unknown(parent=tensor, name=name, tensor=without_history(m, name, m.here(node)))
    if name in PROPERTIES:
        return call_method(m, tensor, name, Call(m.here(node), [], {}))
    return Unknown(name=name) if name.startswith(("is_", "_")) or name == "grad_fn" else None


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    if name == "backward":
        return training.backward(m, receiver, call)
    if name == "requires_grad_":
        given = call.get(0, "requires_grad")
        set_requires_grad(m, receiver, truth(m, given) if given else TRUE)
        return receiver
    if name == "detach_":
        for _, tensor in autograd.tensors_in(m, receiver):
            if tensor.history.is_leaf:
                set_requires_grad(m, tensor, FALSE)
            elif old := tensor.history.node:
                needs = m.logic.without(tensor.history.needs_grad, m.path)
                tensor.history = History(
                    GraphNode(name, call.place, m.tick(), TRUE, [(needs, old)]), needs
                )
        return receiver
    if name == "retain_grad":
        m.journal.add(
            Store(call.place, m.path, m.tick(), receiver, "retains_grad", Const(True), None)
        )
    if name in SPECIAL_METHODS:
        return NONE
    if name == "numpy" and not call.values():
        arrays.note_conversion(m, receiver, call.place)
    operator = operators.operator(f"Tensor.{name}")
    if operator is None:
        return networks.opaque_call(m, name, [receiver, *call.values()], call.place)
    is_shared = (
        name in names.ARRAY_METHODS
        or name in names.BUILTIN_METHODS
        or name in names.MOVES
        or name[0] == "_"
    )
    is_torch = not is_shared or are_tensors(receiver)
    result = call_operator(m, name, operator, call.passing([receiver, *call.positional]), is_torch)
    if name[0] != "_" and (used := placements.tensor_of(receiver)):
        placements.note_not_number(used)
    if not is_torch and type(result) is Tensor:
        if result.storage.place is call.place:
            operands = [t for v in (receiver, *call.values()) for _, t in autograd.tensors_in(m, v)]
            result.storage.is_tensor = False
            result.storage.number_like = placements.arithmetic_on(operands)
        return Unknown(tensor=result)
    if name in ("item", "tolist") and type(result) is Unknown:
        result.tensor = None
    return with_requires_grad(m, result, call)


def binary(m: Machine, name: str, left: Value, right: Value, call: Call) -> Value:
    if not is_operand(left) or (are_tensors(right) and not are_tensors(left)):
        if operators.operator(f"Tensor.__r{name}__") and not is_operand(left):
            return call_method(m, right, f"__r{name}__", call.of(left))
        result = call_method(m, left, f"__{name}__", call.of(right))
        if type(result) is Unknown and result.tensor and are_tensors(right):
            result.tensor.storage.is_tensor = True
            return result.tensor
        return result
    return call_method(m, left, f"__{name}__", call.of(right))


def set_requires_grad(m: Machine, value: Value, needs: Guard) -> None:
    for guard, option in options_of(value):
        if type(option) is Unknown and option.doubtful and option.parent:
            # It may be any parameter of the module whose `modules()` it came from.
            root = next(
                (held for held in networks.with_parents(option) if type(held) is Instance), None
            )
            where = m.logic.both(guard, m.logic.atom("doubtful"))
            if root:
                networks.set_trainable(m, root, needs, where)
        elif isinstance(option, Tensor | Unknown):
            tensor = option if isinstance(option, Tensor) else as_tensor(option)
            autograd.set_needs_grad(m, tensor, needs, guard)
            if tensor.storage.group:
                module, where = networks.covered(m, tensor.storage.group)
                networks.set_trainable(m, module, needs, m.logic.both(guard, where))


def with_requires_grad(m: Machine, result: Value, call: Call) -> Value:
    if given := call.keywords.get("requires_grad"):
        set_requires_grad(m, result, truth(m, given))
    return result


def initialize(m: Machine, name: str, call: Call) -> Value:
    """A function of torch.nn.init."""
    target = call.get(0, "tensor")
    if target is None or not name.endswith("_"):
        return Unknown()
    for guard, tensor in autograd.tensors_in(m, target):
        if tensor.storage.saves:
            autograd.write_untracked(m, tensor, guard, name, call.place)
    return target


def write_each(m: Machine, name: str, call: Call) -> Value:
    """A `torch._foreach_` function that works in place."""
    for guard, tensor in autograd.tensors_in(m, call.get(0) or NONE):
        write_all(m, tensor, guard, name, call.place, History())
    return NONE


@models("torch.nn.Parameter")
def _parameter(m: Machine, call: Call) -> Value:
    given = call.get(1, "requires_grad")
    storage = Storage(m.tick(), "Parameter", call.place, role="parameter")
    parameter = autograd.leaf(m, storage, truth(m, given) if given else TRUE)
    parameter.placement = placements.of_value(call.get(0, "data"))
    return parameter


@models("torch.nn.UninitializedParameter")
def _lazy_parameter(m: Machine, call: Call) -> Value:
    return _parameter(m, call.of(NONE, call.get(0, "requires_grad") or YES))


@models("torch.nn.Buffer", "torch.nn.UninitializedBuffer")
def _buffer(m: Machine, call: Call) -> Value:
    return Tensor(Storage(m.tick(), "Buffer", call.place, role="buffer"), History())


@models("torch.autograd.Variable")
def _variable(m: Machine, call: Call) -> Value:
    def wrap(data: Value) -> Value:
        sources = autograd.tensors_in(m, data)
        result = (
            autograd.detached(sources[0][1])
            if len(sources) == 1
            else without_history(m, "Variable", call.place)
        )
        result.storage.is_tensor = True
        return with_requires_grad(m, result, call)

    return m.spread(call.get(0, "data") or NONE, wrap)


@models("torch.as_tensor", "torch.asarray")
def _as_tensor(m: Machine, call: Call) -> Value:
    source = call.get(0, "data") or NONE
    arguments = forms.bind(m, ("data", "dtype", "device"), call)

    def convert(option: Value) -> Value:
        if not (tensor := known_tensor(option)):
            return Unknown()
        result = autograd.copy_or_alias(m, tensor, "as_tensor", call.place)
        result.placement = casts.requested(placements.of(tensor), arguments, call.place)
        return result

    if is_operand(source):
        return m.spread(source, convert)
    made = without_history(m, "as_tensor", call.place)
    made.placement = results.of_values(m, "as_tensor", arguments, call.place)
    return made


@models("torch.is_tensor")
def _is_tensor(m: Machine, call: Call) -> Value:
    return m.call(
        m.external("builtins.isinstance"), call.of(call.get(0) or NONE, m.external("torch.Tensor"))
    )


@models("numpy.isscalar")
def _is_scalar(m: Machine, call: Call) -> Value:
    def answer(value: Value) -> Value:
        return NO if type(value) is Tensor or getattr(value, "tensor", None) else Unknown()

    return m.spread(call.get(0) or NONE, answer)


@models(*facts.PADDING_WITH_LENGTHS)
def _pad_packed_sequence(m: Machine, call: Call) -> Value:
    name, place = facts.PADDING_WITH_LENGTHS[0], call.place
    lengths = without_history(m, name, place)
    lengths.placement = Placement(always("int64"), "cpu", True, place, place)
    return m.sequence("tuple", [networks.opaque_call(m, name, call.values(), place), lengths])
