"""nn.Module, its containers and wrappers, and torch's own layers."""

from dataclasses import replace
from functools import partial

from torchlint.analysis.model.events import ParameterRead, Store
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Builtin,
    Const,
    Function,
    Instance,
    Mapping,
    Network,
    Restriction,
    Sequence,
    Storage,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import (
    autograd,
    collections,
    containers,
    distributed,
    forms,
    mixtures,
    networks,
    operations,
)
from torchlint.analysis.semantics.children import children_of
from torchlint.analysis.semantics.conditions import constant, is_none, key_of, settled, truth
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge import names, operators
from torchlint.knowledge.placement import LOSS_WEIGHTS

_LISTS = frozenset({"torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ParameterList"})
_DICTS = frozenset({"torch.nn.ModuleDict", "torch.nn.ParameterDict"})
CONTAINER_METHODS = frozenset(
    {"append", "extend", "insert", "pop", "items", "keys", "values", "update"}
)
_REGISTRATIONS = frozenset(
    {"register_buffer", "register_parameter", "add_module", "register_module"}
)
_PARAMETER_READS = frozenset({"parameters", "named_parameters", "state_dict", "get_parameter"})
_CHILDREN = frozenset({"children", "named_children"})
_COMMON = names.MOVES | _PARAMETER_READS | {
    "train", "eval", "requires_grad_", "zero_grad", "load_state_dict", "modules", "named_modules",
    "reset_parameters",
}  # fmt: skip
METHODS = _COMMON | _REGISTRATIONS | _CHILDREN | {
    "__init__", "__call__", "forward", "apply", "buffers", "named_buffers", "get_submodule",
    "register_full_backward_hook", "register_forward_hook", "register_forward_pre_hook",
}  # fmt: skip


def is_layer(name: str) -> bool:
    if name in _LISTS or name in _DICTS or name in names.WRAPPERS or name == "torch.nn.Module":
        return True
    return operators.layer(name) is not None


def construct(m: Machine, name: str, call: Call) -> Instance:
    instance = Instance(None, m.path, call.place, Network())
    _initialize(m, instance, name, call)
    return instance


def _initialize(m: Machine, instance: Instance, name: str, call: Call) -> None:
    if name == "torch.nn.Module" and instance.cls:
        return
    instance.layer, first = name, call.get(0, "modules")
    if facts := operators.layer(name):
        instance.arguments = forms.bind(m, facts.constructor, call)
    elif name in names.WRAPPERS:
        module = call.get(0, "module") or Unknown()
        keep(m, instance, "module", module, call.place)
        distributed.note_wrapper(m, instance, module, call)
    elif name in _DICTS:
        instance.children = Mapping({}, instance.born, m.tick())
        _call_container(m, instance, "update", call.of(first or Mapping({}, TRUE, 0)))
    elif name in _LISTS:
        instance.children = Sequence("list", [], True, m.tick())
        if name == "torch.nn.Sequential" and type(first) is Mapping:
            named = [(guard, (key, child)) for guard, key, child in containers.pairs(m, first)]
            for key, child in m.cases(named):
                keep(m, instance, key_of(key), child, call.place, "child")
            instance.children.exact = first.exact
        elif name == "torch.nn.Sequential":
            _call_container(
                m,
                instance,
                "extend",
                call.of(call.spelled or m.sequence("tuple", call.values(), not call.unplaced)),
            )
        elif first and first is not NONE:
            _call_container(m, instance, "extend", call.of(first))


def _call_container(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    children = instance.children
    assert children
    result = collections.call_method(m, children, name, call)
    for _, child in networks.members(instance):
        networks.adopt(instance, child)
        if type(child) is Tensor and not child.storage.role:  # a ParameterList wraps it
            child.storage.role = "parameter"
            autograd.set_needs_grad(m, child, TRUE)
    return instance if name in ("append", "extend", "insert") else result


def keep(
    m: Machine, owner: Instance, name: object, value: Value, place: Place, role: str = ""
) -> None:
    """Set an attribute, as `Module.__setattr__` and the `register_` methods do."""
    networks.layer_weights(m, owner)
    previous = owner.attributes.get(name)
    m.store(owner.attributes, name, value, owner.born)
    label = name if isinstance(name, str) else ""
    earlier = owner.stores.get(label)
    is_registered = bool(role) or (earlier is not None and earlier.is_registered)
    owner.stores[label] = m.journal.add(
        Store(place, m.path, m.tick(), owner, label, value, previous, is_registered, earlier)
    )
    for _, tensor in autograd.tensors_in(m, value):
        storage = tensor.storage
        storage.is_exposed = True
        if role == "buffer" and not (storage.role and storage.owner):
            storage.role = role
        if storage.role and owner.network:
            storage.owner = storage.owner or owner
    if owner.network:
        networks.adopt(owner, value)
    is_child = role == "child" or any(networks.is_module(option) for _, option in options_of(value))
    if is_child and type(owner.children) is Sequence and previous is None:
        containers.extend(m, owner.children, m.sequence("list", [value]), place)
    elif is_child and type(owner.children) is Sequence:
        replaced = [
            (guard, value if child is previous else child) for guard, child in owner.children.items
        ]
        owner.children.items = replaced


def call_module(m: Machine, instance: Instance, call: Call) -> Value:
    assert instance.network
    m.build(instance)
    instance.network.is_called = True
    for function in instance.network.pre_hooks:
        m.call(function, call.of(instance, m.sequence("tuple", call.positional)))
    hook = instance.network.backward_hook
    if hook:
        call = call.passing([_hooked(given, hook) for given in call.positional])
    result = m.call_method(instance, "forward", call)
    for function in instance.network.forward_hooks:
        replaced = m.call(function, call.of(instance, m.sequence("tuple", call.positional), result))
        keeps = is_none(m, replaced)
        result = m.merge([(keeps, result), (m.logic.negate(keeps), replaced)])
    return _hooked(result, hook) if hook else result


def _hooked(value: Value, hook: Place) -> Value:
    """A full backward hook passes a module's inputs and outputs through a custom Function."""
    if type(value) is not Tensor or not value.history.needs_grad:
        return value
    restriction = Restriction("hook", "register_full_backward_hook", hook, value.history.needs_grad)
    return replace(value, is_view=True, restriction=restriction)


def _forward(m: Machine, instance: Instance, call: Call) -> Value:
    """The forward that torch provides."""
    if instance.layer in names.WRAPPERS:
        return distributed.call_wrapper(m, instance, call)
    if instance.layer == "torch.nn.Sequential" and type(instance.children) is Sequence:
        return run_in_order(m, instance.children, call.get(0, "input") or Unknown(), call)
    name, facts = instance.layer.rpartition(".")[2], operators.layer(instance.layer)
    selected = facts and forms.select(m, facts.forms, facts.defaults, call, instance.arguments)
    if not selected:
        return networks.opaque_call(m, name or "forward", call.values(), call.place, instance)
    form, arguments = selected
    if "Dropout" in name:
        rate, training = instance.arguments.get("p"), networks.training_mode(m, instance)
        drop = partial(operations.apply, m, name, form, arguments, call.place, instance)
        return operations.dropout(m, rate, training, arguments, call.place, drop)
    if (
        m.segment
        and form.mutates
        and "Norm" in name
        and m.possible(networks.training_mode(m, instance))
    ):
        m.note_effect("statistics", call.place, instance)
    networks.layer_weights(m, instance)
    for operand in form.operands:
        if operand.startswith("self.") and (weight := instance.attributes.get(operand[5:])):
            arguments[operand] = m.narrow(weight)
    if constant(m, instance.arguments.get("max_norm")):  # an embedding rescales its rows in place
        for guard, weight in autograd.tensors_in(m, arguments.get("self.weight", NONE)):
            autograd.write_untracked(m, weight, guard, name, call.place)
    if not (instance.network and (instance.network.parent or instance.network.moves)):
        for key in LOSS_WEIGHTS:  # they are buffers, which only a move of the layer takes along
            if weights := autograd.tensors_in(m, instance.arguments.get(key, NONE)):
                scores = autograd.tensors_in(m, arguments.get("input", NONE))
                mixtures.note_devices(m, name, weights, scores, call.place)
    if name == "Linear":
        return _linear(m, instance, form, arguments, call.place)
    return operations.apply(m, name, form, arguments, call.place, instance)


def _linear(
    m: Machine, layer: Instance, form: operators.Form, arguments: dict[str, Value], place: Place
) -> Value:
    """Follow the last dimension's size, which tells a slice of features from one of tokens."""
    given, width = arguments.get("input"), layer.arguments.get("in_features")
    if type(given) is Tensor and given.is_view and given.features:
        widths = constant(m, given.features), constant(m, width)
        given.is_matrix |= None not in widths and widths[0] != widths[1]
    result = operations.apply(m, "Linear", form, arguments, place, layer)
    if type(result) is Tensor:
        result.features = layer.arguments.get("out_features")
    return result


def run_in_order(m: Machine, layers: Sequence, value: Value, call: Call) -> Value:
    return containers.fold(m, layers, value, lambda given, layer: m.call(layer, call.of(given)))


def call_unbound(m: Machine, cls: str, name: str, call: Call) -> Value:
    """`nn.Conv2d.forward(self, x)`"""
    return m.call(Builtin(call.positional[0], name, cls), call.passing(call.positional[1:]))


def call_method(m: Machine, instance: Instance, name: str, base: str, call: Call) -> Value:
    assert instance.network
    if name in _COMMON:
        return _call_common(m, instance, instance.network, name, call)
    networks.expose(m, instance)
    if name == "__init__":
        if is_layer(base):
            _initialize(m, instance, base, call)
        return NONE
    if name == "forward":
        return _forward(m, instance, call)
    if name == "__call__":
        return call_module(m, instance, call)
    if name in CONTAINER_METHODS and instance.children:
        return _call_container(m, instance, name, call)
    if name in _REGISTRATIONS:
        key, value = (
            settled(m, call.get(0, "name") or NONE),
            call.get(1) or next(reversed(call.keywords.values()), NONE),
        )
        role = "child" if name.endswith("module") else name.removeprefix("register_")
        keep(m, instance, key_of(key), value, call.place, role)
        return NONE
    if name in _CHILDREN:
        return children_of(m, instance, name.startswith("named"))
    if name == "register_full_backward_hook":
        instance.network.backward_hook = call.place
    if name == "register_forward_hook":
        instance.network.forward_hooks += tuple(call.values()[:1])
    if name == "register_forward_pre_hook":
        instance.network.pre_hooks += tuple(call.values()[:1])
    if name == "apply":
        return _apply(m, instance, call)
    return networks.opaque_call(m, name, call.values(), call.place)


def _apply(m: Machine, module: Value, call: Call) -> Value:
    function = call.get(0, "fn")
    if m.frame.in_project and isinstance(function, Function | Bound):
        m.call(function, call.of(_any_part(module)))
    return module


def _any_part(module: Value) -> Unknown:
    """What stands for each item of `modules()`."""
    return Unknown(doubtful=True, parent=module, name="modules")


def call_unknown(m: Machine, receiver: Unknown, name: str, call: Call) -> Value | None:
    """A method of an unknown value, if it is one that modules have."""
    if name == "forward":
        return m.call(receiver, call)
    if name == "apply" and networks.is_module(receiver):
        return _apply(m, receiver, call)
    if name in names.MOVES and not networks.is_module(receiver):
        # A module returns itself, and a tensor perhaps a copy.
        network = networks.network_of(m, receiver)
        moved = Unknown(
            parent=receiver.parent,
            name=receiver.name,
            origin=receiver.origin,
            members=receiver.members,
            network=network,
        )
        network.moves += (call,)
        base, moved.doubtful = autograd.as_tensor(receiver), receiver.doubtful
        moved.tensor = autograd.copy_or_alias(m, base, name, call.place)
        moved.tensor.placement = operations.moved(m, name, base, call)
        return moved
    if name not in _COMMON:
        return None
    is_model = networks.is_module(receiver) or names.LIBRARY_MODEL.fullmatch(receiver.origin)
    if name == "requires_grad_" and not is_model:
        autograd.set_needs_grad(m, autograd.as_tensor(receiver), _first_flag(m, call))
    if name in names.MODULE_METHODS:
        networks.confirm_module(m, receiver)
    return _call_common(m, receiver, networks.network_of(m, receiver), name, call)


def _first_flag(m: Machine, call: Call) -> int:
    given = call.values()
    return truth(m, given[0]) if given else TRUE


def _call_common(
    m: Machine, module: Instance | Unknown, network: Network, name: str, call: Call
) -> Value:
    """The methods that mean the same whether or not the module's code is in sight."""
    if name in _PARAMETER_READS:
        return _read_parameters(m, module, name, call)
    if name in ("modules", "named_modules"):
        each = _any_part(module)
        item = (
            m.sequence("tuple", [Unknown("text", doubtful=True), each])
            if name != "modules"
            else each
        )
        return m.sequence("iterator", [item], exact=False)
    if name in names.MOVES and type(module) is Instance:
        network.moves += (call,)
    elif name in ("train", "eval"):
        mode = _first_flag(m, call) if name == "train" else FALSE
        network.mode = m.tick(), m.logic.choose(m.path, mode, networks.training_mode(m, module))
    elif name == "requires_grad_":
        networks.set_trainable(m, module, _first_flag(m, call))
    elif name in ("load_state_dict", "reset_parameters") and "assign" not in call.keywords:
        for present, parameter in networks.parameters(m, module) if network.is_called else ():
            if parameter.storage.saves:
                autograd.write_untracked(m, parameter, present, name, call.place)
        return Unknown()
    return module


def note_reading(m: Machine, module: Value, member: str, place: Place) -> ParameterRead | None:
    """Record a look at a module's parameters if, under DataParallel, it would be a replica."""
    if set(m.frame.modules_in_forward()).isdisjoint(networks.with_parents(module)):
        return None
    if type(module) is Instance:
        networks.parameters(m, module)  # builds its children, so that a fix can name one
    return m.journal.add(ParameterRead(place, m.path, m.clock, module, member, m.catching))


def _read_parameters(m: Machine, module: Instance | Unknown, name: str, call: Call) -> Value:
    reading = note_reading(m, module, name, call.place)
    if not name.endswith("parameters"):
        return Unknown()
    storage = Storage(0, place=call.place, owner=module, role="parameter", group=module)
    parameter = autograd.leaf(m, storage, networks.stand_in_weights(m, module).history.needs_grad)
    if reading:
        reading.each = parameter
    each: Value = parameter
    if name == "named_parameters":
        each = m.sequence("tuple", [Unknown("text", doubtful=True), each])
    return Sequence("iterator", [(TRUE, each)], False, m.clock, reading=reading)


@models("torch.nn.Embedding.from_pretrained")
def _pretrained_embedding(m: Machine, call: Call) -> Value:
    """An Embedding whose weight is frozen unless the call says otherwise."""
    options = {**call.keywords, "_freeze": call.get(1, "freeze") or Const(True)}
    return construct(m, "torch.nn.Embedding", call.passing([Unknown("number")] * 2, options))


@models(*names.REPARAMETRIZATIONS)
def _reparametrize(m: Machine, call: Call) -> Value:
    module = call.get(0, "module") or Unknown()
    for _, layer in options_of(module):
        if type(layer) is Instance and layer.network:
            layer.network.is_reparametrized = True
    return module


@models("torch.nn.parallel.data_parallel", "torch.nn.parallel.data_parallel.data_parallel")
def _data_parallel(m: Machine, call: Call) -> Value:
    return m.call(call.get(0, "module") or Unknown(), call.of(call.get(1, "inputs") or Unknown()))
