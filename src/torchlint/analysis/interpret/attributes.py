"""Read and write attributes."""

from torchlint.analysis.interpret import classes, scopes, walks
from torchlint.analysis.model.events import FieldRead, Load, NoteRead, Store
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    ABSENT,
    Bound,
    Builtin,
    Choice,
    Class,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Namespace,
    Optimizer,
    Partial,
    Sequence,
    Storage,
    Super,
    Tensor,
    Unknown,
    Value,
    is_constant,
    options_of,
)
from torchlint.analysis.semantics import (
    autograd,
    containers,
    functions,
    loaders,
    modules,
    networks,
    reflection,
    tensors,
)
from torchlint.analysis.semantics.conditions import as_bool, changeable, truth
from torchlint.analysis.semantics.distributed import forwards_attribute
from torchlint.ir import nodes
from torchlint.knowledge import names, operators
from torchlint.knowledge.libraries import DEFAULTS
from torchlint.knowledge.training import DATA_LOADER

# The special methods that every object has, and the builtins that do the same.
_BY_NAME = {
    "__getattr__": "builtins.getattr",
    "__getattribute__": "builtins.getattr",
    "__setattr__": "builtins.setattr",
}


def attribute(m: Machine, owner: Value, name: str, node: nodes.Node) -> Value:
    match owner:
        case External():
            return _of_external(m, owner, name)
        case Instance():
            return _of_instance(m, owner, name, node)
        case Unknown():
            return _of_unknown(m, owner, name, node)
        case Namespace() if name == "__dict__":
            return Builtin(owner, name)
        case Tensor() if store := (owner.storage.notes or {}).get(name):
            m.journal.add(NoteRead(m.here(node), m.path, m.clock, store, _is_caught(m)))
            return Unknown(parent=owner, name=name)
        case Tensor():
            return tensors.attribute(m, owner, name, node) or Builtin(owner, name)
        case Choice():
            return m.spread(owner, lambda option: attribute(m, option, name, node))
        case Namespace():
            return scopes.namespace_attribute(m, owner, name)
        case Class():
            return of_class(m, owner, owner, name, node, None)
        case Super() if isinstance(owner.receiver, Instance | Class):
            receiver = owner.receiver
            cls = receiver if isinstance(receiver, Class) else receiver.cls
            return of_class(m, cls or owner.after, receiver, name, node, owner.after)
        case Sequence() if name in owner.fields:
            m.journal.add(FieldRead(m.here(node), m.path, m.clock, owner))
            return containers.item_at(m, owner, Const(owner.fields.index(name)))
        case Function() if name == "__name__":
            return Const(owner.node.name)
        case Partial() if name == "func":
            return owner.function
        case Partial() if name == "keywords":
            return Mapping(dict(owner.call.keywords.items()), TRUE, 0, not owner.call.more_keywords)
        case Function() if name == "__get__":
            return Builtin(owner, name)
        case Mapping() if name == "__dict__":
            return owner
        case Mapping() if owner.is_configuration and not hasattr(dict, name):
            return containers.value_at(m, owner, Const(name))
        case Sequence() | Mapping() | Const() | Optimizer() if name != "param_groups":
            return Builtin(owner, name)
    return Unknown(name=name)


def _of_external(m: Machine, owner: External, name: str) -> Value:
    if name == "__name__" and owner.name.startswith("torch.nn."):
        return Const(owner.name.rpartition(".")[2])
    return Builtin(owner, name) if name == "__dict__" else m.external(f"{owner.name}.{name}")


def of_class(
    m: Machine, cls: Class, receiver: Value, name: str, node: nodes.Node, after: Class | None
) -> Value:
    found = classes.find(m, cls, name, after)
    if found:
        return bind(m, found, receiver, cls, node)
    if name == "__name__":
        return Const(cls.node.name)
    bases = classes.library_bases(m, cls)
    if type(receiver) is Instance and name in _BY_NAME:
        return _bound_model(m, _BY_NAME[name], receiver, node)
    if type(receiver) is Instance and name in loaders.INHERITED and DATA_LOADER in bases:
        return _bound_model(m, f"{DATA_LOADER}.{name}", receiver, node)
    return Builtin(receiver, name, next((base for base in bases if base.startswith("torch.")), ""))


def _bound_model(m: Machine, name: str, receiver: Value, node: nodes.Node) -> Partial:
    return Partial(m.external(name), Call(m.here(node), [receiver], {}))


def bind(m: Machine, found: Value, receiver: Value, cls: Class, node: nodes.Node) -> Value:
    if type(found) is not Function:
        return m.narrow(found)
    decorators = classes.decorators(m, found)
    if "classmethod" in decorators:
        return Bound(found, cls)
    if "staticmethod" in decorators or receiver is cls:
        return found
    if "property" in decorators or "cached_property" in decorators:
        place = m.here(node)
        value = m.call(Bound(found, receiver), Call(place, [], {}))
        if "cached_property" in decorators and type(receiver) is Instance:
            modules.keep(m, receiver, found.node.name, value, place)
        return value
    return Bound(found, receiver)


def own_attribute(m: Machine, owner: Instance, name: str) -> Value | None:
    """What the instance itself holds under a name, in any run."""
    m.build(owner)
    found = owner.attributes.get(name)
    if found is None and owner.layer:
        networks.layer_weights(m, owner)
        if type(owner.children) is Mapping:
            found = owner.children.slots.get(name)
        found = found or owner.attributes.get(name) or owner.arguments.get(name)
    return found


def _of_instance(m: Machine, owner: Instance, name: str, node: nodes.Node) -> Value:
    if owner in m.contexts and name in ("saved_tensors", "saved_variables"):
        return functions.unpack(m, owner, node)
    if name == "__dict__" and name not in owner.attributes:
        table = owner.attributes[name] = Unknown(parent=owner, name=name)
        table.members["update"] = _bound_model(m, reflection.UPDATE_ATTRIBUTES, owner, node)
        table.members["get"] = _bound_model(m, "builtins.getattr", owner, node)
    if name == "__class__":
        return owner.cls or m.external(owner.layer)
    # A method needs no constructor to run, unless the instance replaces it.
    found = owner.attributes.get(name)
    if found is None and owner.cls and type(member := classes.find(m, owner.cls, name)) is Function:
        return bind(m, member, owner, owner.cls, node)
    if found is None and owner.network:
        if name == "training":
            return as_bool(networks.training_mode(m, owner))
        if name in modules.METHODS:
            return Builtin(owner, name)
    found = found or own_attribute(m, owner, name)
    if found is None:
        found = (owner.cls and classes.find(m, owner.cls, name)) or _missing(m, owner, name, node)
    elif (found := m.narrow(found)) is ABSENT:
        return Unknown(parent=owner, name=name)
    if not _is_scalar(found):
        networks.expose(m, owner)
    if owner.network and (not m.frame.constructor or owner.layer in names.WRAPPERS):
        store = owner.stores.get(name)
        is_left_by_forward = store and store.place.in_project and store.place.in_forward
        if m.frame.in_project or is_left_by_forward:
            networks.build_unregistered(m, found)
            place, is_caught = m.here(node), _is_caught(m)
            m.journal.add(Load(place, m.path, m.clock, owner, name, found, store, is_caught))
    return found


def _is_scalar(value: Value) -> bool:
    return type(value) is Const or (type(value) is Unknown and bool(value.kind))


def _is_caught(m: Machine) -> bool:
    return any(name in m.catching for name in ("AttributeError", "Exception", "BaseException"))


def _missing(m: Machine, owner: Instance, name: str, node: nodes.Node) -> Value:
    if owner in m.contexts or (owner.children and name in modules.CONTAINER_METHODS):
        return Builtin(owner, name)
    if name in _BY_NAME:
        return _bound_model(m, _BY_NAME[name], owner, node)
    if found := _from_hook(m, owner, name, node):
        return found
    if forwards_attribute(m, owner, name):
        return attribute(m, m.narrow(owner.attributes["module"]), name, node)
    if name == "_gradient_checkpointing_func":
        return m.external("transformers._gradient_checkpointing_func")
    bases = classes.library_bases(m, owner.cls) if owner.cls else []
    if name in ("dtype", "device") and any(base.startswith("transformers.") for base in bases):
        modules.note_reading(m, owner, name, m.here(node))
        return Unknown(name, name=name)
    if name == "device" and owner.cls and classes.has_hidden_base(m, owner.cls):
        # A library's layer follows the model that has made it.
        if owner.made.receiver and networks.is_module(owner.made.receiver):
            return Unknown(name, name=name)
    facts = operators.layer(owner.layer)
    if facts and name in facts.defaults:
        return Const(facts.defaults[name])
    origin = next((base for base in bases if names.HUGGING_FACE_MODEL.fullmatch(base)), "")
    owner.attributes[name] = unknown = Unknown(parent=owner, name=name, origin=origin)
    return unknown


def _from_hook(m: Machine, owner: Instance, name: str, node: nodes.Node) -> Value | None:
    """What the class's own `__getattr__` gives. A base that is out of sight would come first."""
    hook = owner.cls and not name.startswith("__") and classes.find(m, owner.cls, "__getattr__")
    if type(hook) is not Function or not owner.cls or classes.has_hidden_base(m, owner.cls):
        return None
    if m.frame.function is hook and m.frame.receiver is owner:
        return None
    found = m.call(Bound(hook, owner), Call(m.here(node), [Const(name)], {}))
    if type(found) is Unknown:  # tests of it must agree
        owner.attributes.setdefault(name, found)
    return found


def _of_unknown(m: Machine, owner: Unknown, name: str, node: nodes.Node) -> Value:
    found = owner.members.get(name)
    if found is not None:
        return m.narrow(found)
    if name in tensors.PROPERTIES and not owner.kind:
        is_tensor = autograd.known_tensor(owner) is not None
        if (
            name in tensors.DESCRIPTIONS
            or is_tensor
            or (owner.tensor and owner.tensor.history.node)
        ):
            found = tensors.attribute(m, autograd.as_tensor(owner), name, node)
            if found and name not in tensors.DESCRIPTIONS:
                return found
    if name == "training":
        return as_bool(networks.training_mode(m, owner))
    if name in DEFAULTS:
        found = changeable(Const(DEFAULTS[name]))
    found = found or networks.part_of(m, owner, name)
    if name in ("weight", "bias") and type(found) is Unknown:
        if any(networks.is_module(parent) for parent in networks.with_parents(owner)):
            needs = networks.stand_in_weights(m, owner).history.needs_grad
            found.tensor = autograd.leaf(
                m, Storage(0, is_tensor=False, owner=owner, role="parameter"), needs
            )
    owner.members[name] = found
    return found


def set_attribute(m: Machine, owner: Value, name: str, value: Value, place: Place) -> None:
    if type(owner) is Choice:
        for option in m.cases(owner.options):
            set_attribute(m, option, name, value, place)
    elif name == "requires_grad" and isinstance(owner, Tensor | Unknown):
        if type(owner) is Unknown and is_constant(value, True) and not owner.kind:
            history = autograd.as_tensor(owner).history
            history.is_uncertain &= history.node is not None  # only a leaf accepts this
        tensors.set_requires_grad(m, owner, truth(m, value))
    elif type(owner) is Instance:
        networks.expose(m, owner)
        if setter := owner.cls and classes.setter(m, owner.cls, name):
            m.call(Bound(setter, owner), Call(m.here(place.node), [value], {}))
            return
        modules.keep(m, owner, name, value, place)
        if name in owner.arguments:
            owner.arguments[name] = (
                m.narrow(owner.attributes[name]) if m.path == owner.born else Unknown(doubtful=True)
            )
    elif type(owner) is Unknown:
        walks.set_flag(m, owner, name, value)
        previous = owner.members.setdefault(name, Unknown(parent=owner, name=name))
        m.store(owner.members, name, value, TRUE)
        m.journal.add(Store(place, m.path, m.tick(), owner, name, value, previous))
    elif type(owner) is Tensor:
        store = m.journal.add(Store(place, m.path, m.tick(), owner, name, value, None))
        if owner.storage.role and name not in tensors.PROPERTIES:
            owner.storage.notes = {**(owner.storage.notes or {}), name: store}
    elif type(owner) is Mapping:
        containers.set_value(m, owner, Const(name), value)
    elif isinstance(owner, Class | Namespace):
        scopes.member(m, owner.scope, name)
        m.store(owner.scope.variables, name, value, owner.scope.born)
    if type(owner) is not Instance:
        for _, option in options_of(value):
            if type(option) is Tensor:
                option.storage.is_exposed = True


def remove(m: Machine, owner: Value, name: str, place: Place) -> None:
    if type(owner) is Instance and own_attribute(m, owner, name):
        networks.expose(m, owner)
        modules.keep(m, owner, name, ABSENT, place)
