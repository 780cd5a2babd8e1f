"""Modules as owners of parameters, whether or not their code is in sight."""

from collections.abc import Iterator

from torchlint.analysis.model.logic import FALSE, TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NO,
    Choice,
    GraphNode,
    History,
    Instance,
    Mapping,
    Network,
    Options,
    Sequence,
    Storage,
    Tensor,
    Unknown,
    Value,
    any_doubtful,
    options_of,
)
from torchlint.analysis.semantics import autograd, mixtures, placements
from torchlint.analysis.semantics.autograd import Tensors
from torchlint.analysis.semantics.conditions import constant, truth
from torchlint.knowledge import names, operators
from torchlint.knowledge.placement import ATTRIBUTES_ON_CPU

_DEEPEST_CONTAINER = 2


def parent_of(value: Value) -> Value | None:
    if type(value) is Unknown and not (value.network and value.network.parent):
        return value.parent
    return value.network.parent if isinstance(value, Instance | Unknown) and value.network else None


def with_parents(value: Value) -> Iterator[Value]:
    """A value, what holds it, what holds that, and so on."""
    seen: set[Value] = set()
    current: Value | None = value
    while current and current not in seen:
        yield current
        seen.add(current)
        current = parent_of(current)


def is_module(value: Value) -> bool:
    """Whether a value is sure to be an nn.Module."""
    if type(value) is Unknown:
        return value.network is not None and value.network.is_confirmed
    return type(value) is Instance and value.network is not None


def expose(m: Machine, instance: Instance) -> None:
    """Build an instance for code that may change it, after which no summary can stand for it."""
    m.build(instance)
    frame, network = m.frame, instance.network
    is_own = frame.receiver is instance and (frame.forward or frame.constructor)
    if network and instance.cls and not is_own:
        network.exposed = m.logic.either(network.exposed, m.path)


def adopt(parent: Value, value: Value) -> None:
    """Note that a module keeps a value. If that is ever called, it is taken for a layer."""
    for _, child in options_of(value):
        if type(child) is Unknown and not child.kind:
            child.network = child.network or Network()
            child.network.assumption = TRUE
        if isinstance(child, Instance | Unknown) and child.network and child is not parent:
            if type(child.network.parent) is not Instance:
                child.network.parent = parent


def network_of(m: Machine, value: Unknown) -> Network:
    """What is known of an unknown value that is used as a module would be."""
    if value.network is None:
        parent = value.parent
        if type(parent) is Unknown:
            value.network = Network(parent, assumption=network_of(m, parent).assumption)
        elif parent and is_module(parent):
            value.network = Network(parent)
        else:
            value.network = Network(assumption=m.logic.atom("doubtful"))
    return value.network


def confirm_module(m: Machine, value: Unknown) -> None:
    network = network_of(m, value)
    network.is_confirmed = True
    if network.assumption != TRUE:
        m.logic.confirm(network.assumption)
        network.assumption = TRUE


def stand_in_weights(m: Machine, module: Instance | Unknown) -> Tensor:
    """The parameter that stands for those of a module whose forward is not followed."""
    network = network_of(m, module) if isinstance(module, Unknown) else module.network
    assert network
    if network.weights is None:
        network.weights = autograd.leaf(
            m, Storage(0, owner=module, role="parameter"), network.assumption
        )
        parent = parent_of(module)
        if type(module) is Unknown and isinstance(parent, Instance | Unknown) and parent.network:
            # It is frozen with its holder.
            network.weights.history.needs_grad = stand_in_weights(m, parent).history.needs_grad
    return network.weights


def is_stand_in(parameter: Tensor) -> bool:
    """Whether a parameter only stands for those of a module whose code is in sight."""
    owner = parameter.storage.owner
    return type(owner) is Instance and bool(owner.network and owner.network.weights is parameter)


def layer_weights(m: Machine, layer: Instance) -> None:
    """Give one of torch's layers its parameters and buffers, the first time that they matter."""
    facts = operators.layer(layer.layer)
    if facts is None or not facts.weights or not layer.network or layer.network.has_own_weights:
        return
    layer.network.has_own_weights = True
    weights: dict[object, Value] = {}
    trainable = m.logic.negate(truth(m, layer.arguments.get("_freeze", NO)))
    for weight in facts.weights:
        exists = TRUE
        for name in (*weight.requires, *weight.unless):
            given = layer.arguments.get(name)
            holds = truth(m, given) if given else TRUE if facts.defaults.get(name) else FALSE
            exists = m.logic.both(
                exists, holds if name in weight.requires else m.logic.negate(holds)
            )
        if exists:
            storage = Storage(0, owner=layer, role="parameter" if weight.trainable else "buffer")
            tensor = (
                autograd.leaf(m, storage, trainable)
                if weight.trainable
                else Tensor(storage, History())
            )
            weights[weight.name] = tensor if exists == TRUE else Choice([(exists, tensor)])
    layer.attributes = weights | layer.attributes


def members(module: Instance) -> Options:
    """A module's attributes and children."""
    found: Options = [(TRUE, value) for value in module.attributes.values()]
    if type(module.children) is Sequence:
        found += module.children.items
    elif type(module.children) is Mapping:
        found += [(TRUE, value) for value in module.children.slots.values()]
    return found


def modules_in(module: Instance) -> Iterator[Instance]:
    """A module and all the modules in it. Each may be built before its children are looked up."""
    found, seen = [module], {module}
    for part in found:
        yield part
        for _, member in members(part):
            for _, child in options_of(member):
                if type(child) is Instance and child.network and child not in seen:
                    seen.add(child)
                    found.append(child)


def parameters(m: Machine, module: Value, guard: Guard = TRUE) -> Tensors:
    found: dict[Value, Guard] = {}
    _collect(m, module, guard, found)
    return [(present, value) for value, present in found.items() if type(value) is Tensor]


def set_trainable(m: Machine, module: Value, needs: Guard, guard: Guard = TRUE) -> None:
    """Freeze or unfreeze a module. A part whose constructor has not run follows once it has."""
    found: dict[Value, Guard] = {}
    _collect(m, module, guard, found, builds=False)
    for value, present in found.items():
        if type(value) is Tensor:
            autograd.set_needs_grad(m, value, needs, present)
        elif type(value) is Instance and value.pending and value.network:
            value.network.freezes += ((m.logic.both(m.path, present), needs),)


def _may_be_given_a_module(call: Call) -> bool:
    given = (option for value in call.values() for _, option in options_of(value))
    return any(
        isinstance(value, Sequence | Mapping) or (type(value) is Unknown and value.network)
        for value in given
    )


def _collect(
    m: Machine, value: Value, guard: Guard, found: dict[Value, Guard], builds: bool = True
) -> None:
    if type(value) is Choice:
        for inner, option in value.options:
            _collect(m, option, m.logic.both(guard, inner), found, builds)
        return
    if not isinstance(value, (Tensor, Instance, Unknown)):
        return
    known = found.get(value, FALSE)
    if m.logic.implies(guard, known):
        return
    guard = m.logic.either(guard, known)
    if type(value) is Tensor and value.storage.role == "parameter":
        found[value] = guard
    elif type(value) is Instance and value.network:
        found[value] = guard
        if builds or (value.pending and _may_be_given_a_module(value.pending)):
            m.build(value)
        layer_weights(m, value)
        if value.cls or not operators.layer(value.layer):
            found[stand_in_weights(m, value)] = guard
        for inner, member in members(value):
            _collect(m, member, m.logic.both(guard, inner), found, builds)
    elif type(value) is Unknown and not value.kind:
        found[value] = guard
        if value.network:
            found[stand_in_weights(m, value)] = guard
        for member in list(value.members.values()):
            _collect(m, member, guard, found, builds)


def build_unregistered(m: Machine, value: Value, depth: int = 0) -> None:
    """Build the layers in a plain container, whose parameters no module will ever ask for."""
    for _, option in options_of(value) if depth <= _DEEPEST_CONTAINER else ():
        if type(option) is Sequence:
            for _, item in option.items:
                build_unregistered(m, item, depth + 1)
        elif type(option) is Mapping:
            for item in option.slots.values():
                build_unregistered(m, item, depth + 1)
        elif depth and type(option) is Instance and option.network and not option.network.parent:
            parameters(m, option)


def parameters_behind(m: Machine, storage: Storage) -> Tensors:
    """The parameters that an item of `module.parameters()` stands for."""
    return parameters(m, *covered(m, storage.group)) if storage.group else []


def covered(m: Machine, module: Value) -> tuple[Value, Guard]:
    """Whose parameters a module's are, and when. An item of `modules()` may be any part."""
    if type(module) is Unknown and module.doubtful and module.parent:
        return module.parent, m.fact((module, "covers"), "doubtful")
    return module, TRUE


def training_mode(m: Machine, module: Value) -> Guard:
    modes = [
        parent.network.mode
        for parent in with_parents(module)
        if isinstance(parent, Instance | Unknown) and parent.network and parent.network.mode
    ]
    return max(modes)[1] if modes else m.logic.training


def opaque_call(
    m: Machine,
    name: str,
    arguments: list[Value],
    place: Place,
    module: Instance | Unknown | None = None,
) -> Unknown:
    """The result of code that is not followed. Gradients pass through it, and it saves no input."""
    inputs = [item for argument in arguments for item in autograd.tensors_in(m, argument)]
    doubtful = any_doubtful(arguments)
    if not inputs:
        # An answer about a module is tied to what that module is, in a way that is out of sight.
        options = [option for argument in arguments for _, option in options_of(argument)]
        return Unknown(
            doubtful=doubtful
            or any(
                type(option) is Instance and option.layer in names.WRAPPERS for option in options
            )
        )
    for _, tensor in inputs:
        tensor.storage.is_exposed = True
    weights = stand_in_weights(m, module) if module else None
    if weights:
        # An argument that a constructor calls on the spot is as often a function as a layer.
        is_given = type(module) is Unknown and not (module.parent or module.origin)
        is_open = m.frame.constructor and module and is_given and not is_module(module)
        inputs.append((m.fact((module, "has weights"), "doubtful") if is_open else TRUE, weights))
    history = autograd.record(m, name, place, inputs, single_use=weights is not None)
    history.is_uncertain = True
    if history.node:
        is_operator = name.startswith("torch.") and not name.startswith(names.NO_OPERATORS)
        history.node.is_guessed = _has_mode(m, arguments) if weights else not is_operator
        if weights:
            autograd.save(m, history.node, weights, weights.history.needs_grad, "self.weight")
    storage = Storage(m.tick(), name, place, is_tensor=False, is_exposed=True)
    result = Tensor(storage, history)
    if _is_used_as_module(module) or name.startswith(("torch.", "einops.")):
        result.placement = placements.beside(inputs[0][1])
    if weights and module and _runs_library_model(module):
        mixtures.note_devices(m, name, inputs[:1], [(TRUE, weights)], place)
        result.placement = placements.beside(weights)
    if module:
        storage.inference = m.region.inference
    return Unknown(doubtful=doubtful and module is None, tensor=result)


def _runs_library_model(callee: Instance | Unknown) -> bool:
    """Whether a call needs its input where the weights are. With a `device_map`, hooks move it."""
    model = callee.parent if type(callee) is Unknown and callee.name == "generate" else callee
    if type(model) is not Unknown or not names.LIBRARY_MODEL.fullmatch(model.origin):
        return False
    return not (model.call and "device_map" in model.call.keywords)


def _has_mode(m: Machine, arguments: list[Value]) -> bool:
    """A whole number or a text may tell a layer what to compute, as in a GAN's two losses."""
    return any(type(constant(m, argument)) in (int, str) for argument in arguments)


def _is_used_as_module(callee: Instance | Unknown | None) -> bool:
    """Any other callable may bring its result back to the CPU."""
    network = callee and callee.network
    if not network:
        return False
    is_child = type(callee) is Instance or type(network.parent) is Instance
    return bool(is_child or network.is_confirmed or network.mode or network.moves)


def part_of(m: Machine, whole: Unknown, name: str) -> Unknown:
    """An attribute or an item of something unknown, with the history of the whole."""
    part = Unknown(doubtful=whole.doubtful, parent=whole, name=name)
    if whole.tensor and (made := (history := whole.tensor.history).node):
        storage = Storage(m.clock, is_tensor=False, is_exposed=True)
        storage.number_like = whole.tensor.storage.number_like
        node = made
        if made.place:
            node = GraphNode(made.operation, made.place, m.tick(), made.guard, [(TRUE, made)])
            node.is_part, node.is_guessed = True, made.is_guessed
        part.tensor = Tensor(storage, History(node, history.needs_grad, True))
        # What was moved may be a model, whose attributes are mostly not tensors.
        if not (name and made.operation in names.MOVES) and name not in ATTRIBUTES_ON_CPU:
            part.tensor.placement = placements.beside(whole.tensor)
    return part
