"""Make instances of the project's classes, and run their constructors when they are needed."""

import builtins

from torchlint.analysis.interpret import attributes, classes, libraries, scopes
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    Class,
    Function,
    Instance,
    Mapping,
    Network,
    Optimizer,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import collections, loaders, networks, training
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.libraries import OUTPUTS, unread_module
from torchlint.knowledge.training import DATA_LOADER

_DICTS = frozenset({"builtins.dict", "collections.OrderedDict"})
_NOT_MODELLED = {"torch.nn.Parameter"} | {
    f"builtins.{name}"
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, BaseException)
}


def instantiate(m: Machine, cls: Class, call_: Call) -> Value:
    bases = classes.library_bases(m, cls)
    if "typing.NamedTuple" in bases:
        return collections.named_tuple(m, tuple(field.name for field in _fields(m, cls)), call_)
    if not OUTPUTS.isdisjoint(bases):
        return libraries.output(m, tuple(field.name for field in _fields(m, cls)), call_)
    if any(base in _NOT_MODELLED or names.ENUM.fullmatch(base) for base in bases):
        return Unknown()
    if any(names.OPTIMIZER.fullmatch(base) for base in bases) and call_.place.node is not cls.node:
        return training.optimizer(m, call_)
    network = Network() if classes.is_module_class(m, cls) else None
    if not network and _keeps_books(m, cls):
        return networks.opaque_call(m, cls.node.name, call_.values(), call_.place)
    instance = Instance(cls, m.path, call_.place, network, pending=call_)
    if m.on_instance:
        m.on_instance(instance)
    # A constructor that gets other objects may change them, so it cannot wait. A builder only
    # hands its modules on, and a script that calls it does run their constructors.
    is_handed_on = network and m.budget.only_builds
    is_urgent = m.grad != TRUE or (not is_handed_on and any(map(_holds_objects, call_.values())))
    is_near = cls.scope.module is m.module or _is_dataclass(cls)
    if is_urgent or (not network and (is_near or _sets_grad_mode(m, cls))):
        m.grad = _construct(m, instance, m.grad)
    return instance


def _keeps_books(m: Machine, cls: Class) -> bool:
    """Whether it is a library's cache or the like, which a model's file knows only by name."""
    home = cls.scope.module
    is_foreign = home is not m.module and not unread_module(m.frame.scope.module.source.path)
    return is_foreign and bool(unread_module(home.source.path))


def _holds_objects(given: Value) -> bool:
    if type(given) is Sequence:
        return any(_is_object(item) for _, item in given.items)
    if type(given) is Mapping:
        return any(map(_is_object, given.slots.values()))
    return _is_object(given)


def _is_object(value: Value) -> bool:
    is_weight = type(value) is Tensor and bool(value.storage.role)
    return is_weight or type(value) in (Instance, Optimizer)


def build(m: Machine, instance: Instance) -> None:
    if instance.pending:
        _construct(m, instance, TRUE)


def _construct(m: Machine, instance: Instance, grad: int) -> int:
    """Run the constructor if it has not run, and give the grad mode that it leaves."""
    call_, cls = instance.pending, instance.cls
    if call_ is None or cls is None:
        return grad
    instance.pending, instance.built_by = None, call_
    with scopes.in_frame(m, call_.place.frame, instance.born, grad):
        constructor = None if _is_dataclass(cls) else classes.find(m, cls, "__init__")
        if constructor is None and type(table := call_.get(0)) is Mapping and _is_dict(m, cls):
            instance.children = Mapping(dict(table.slots), m.path, m.tick(), table.exact)
        elif constructor is None and not instance.network:
            _set_fields(m, instance, cls, call_)
            if DATA_LOADER in classes.library_bases(m, cls):
                loaders.initialize(m, call_.passing([instance, *call_.positional]))
            elif _is_dataclass(cls) and classes.find(m, cls, "__post_init__"):
                m.call_method(instance, "__post_init__", call_.of())
        else:
            m.call(attributes.of_class(m, cls, instance, "__init__", call_.place.node, None), call_)
        for where, needs in instance.network.freezes if instance.network else ():
            networks.set_trainable(m, instance, needs, where)
        return m.grad


def _sets_grad_mode(m: Machine, cls: Class) -> bool:
    constructor = classes.find(m, cls, "__init__")
    body = constructor.node.body if type(constructor) is Function else []
    return "set_grad_enabled" in nodes.names_in(*body)


def _is_dataclass(cls: Class) -> bool:
    """Whether the decorator writes its constructor, whatever its bases have."""
    has_own = "__init__" in (cls.scope.definitions or ())
    return not has_own and "dataclass" in nodes.names_in(*cls.node.decorators)


def _is_dict(m: Machine, cls: Class) -> bool:
    return not _DICTS.isdisjoint(classes.library_bases(m, cls)) and not _fields(m, cls)


def _fields(m: Machine, cls: Class) -> list[nodes.Name]:
    """The annotated names of a dataclass or a named tuple."""
    return [
        statement.targets[0]
        for base in reversed(classes.mro(m, cls))
        if type(base) is Class
        for statement in base.node.body
        if type(statement) is nodes.Assign and statement.annotation
        if type(statement.targets[0]) is nodes.Name
    ]


def _set_fields(m: Machine, instance: Instance, cls: Class, call_: Call) -> None:
    fields = list(dict.fromkeys(field.name for field in _fields(m, cls)))
    instance.attributes.update(zip(fields, call_.positional, strict=False))
    instance.attributes.update(call_.keywords)
    if call_.more_keywords or call_.unplaced:
        for name in fields:
            instance.attributes.setdefault(name, Unknown(parent=instance, name=name))
