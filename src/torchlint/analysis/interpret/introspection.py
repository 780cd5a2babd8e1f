"""Python's builtins that look at objects, their classes and their attributes."""

from torchlint.analysis.interpret import attributes, by_name, classes
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Partial,
    Sequence,
    Super,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import (
    collections,
    conditions,
    containers,
    modules,
    networks,
    reflection,
    tensors,
)
from torchlint.analysis.semantics.conditions import as_bool, ask, key_of, settled
from torchlint.analysis.semantics.registry import first_argument, models
from torchlint.knowledge import names


@models("isinstance")
def _isinstance(m: Machine, call: Call) -> Value:
    return as_bool(classes.is_instance(m, first_argument(call), call.get(1) or Unknown()))


@models("callable")
def _callable(m: Machine, call: Call) -> Value:
    given = first_argument(call)
    is_open = not isinstance(given, Const | Function | Class | Bound | Partial)
    return as_bool(ask(m, given, "callable") if is_open else int(type(given) is not Const))


@models("type")
def _type(m: Machine, call: Call) -> Value:
    given = first_argument(call)
    if type(given) is Choice:
        return m.spread(given, lambda option: _type(m, call.of(option)))
    if type(given) is Sequence and not given.fields:
        return m.external(f"builtins.{given.kind}")
    if isinstance(given, Instance | Unknown):
        return m.attribute(given, "__class__", call.place.node)
    return m.external("torch.Tensor") if tensors.are_tensors(given) else Unknown()


@models("super")
def _super(m: Machine, call: Call) -> Value:
    function = m.frame.function
    after, receiver = call.get(0) or (function and function.owner), call.get(1) or m.frame.receiver
    return Super(after, receiver) if type(after) is Class and receiver else Unknown()


def _has(m: Machine, owner: Value, name: Value) -> Guard:
    key = key_of(name)
    if type(owner) is not Instance or not isinstance(key, str):
        return ask(
            m, name if type(name) is Unknown and name.doubtful else owner, ("has", owner, key)
        )
    if (
        (owner.cls and classes.find(m, owner.cls, key))
        or (owner.network and key in modules.METHODS)
        or (owner.layer in names.WRAPPERS and key == "module")
    ):
        return TRUE
    slot = attributes.own_attribute(m, owner, key)
    present = conditions.presence(m, slot if key in owner.stores or owner.layer else None)
    if owner.cls is None:
        return present
    # Other code may have added it.
    return m.logic.either(present, m.logic.negate(m.fact((owner, "lacks", key), "usual")))


@models("hasattr")
def _hasattr(m: Machine, call: Call) -> Value:
    name = settled(m, call.get(1) or Unknown())
    return as_bool(
        conditions.over_options(m, first_argument(call), lambda owner: _has(m, owner, name))
    )


@models("getattr")
def _getattr(m: Machine, call: Call) -> Value:
    def look_up(owner: Value, name: Value) -> Value:
        key, default = key_of(settled(m, name)), call.get(2)
        if not isinstance(key, str) and type(owner) is External and owner.name == "torch.optim":
            return m.external("torch.optim.Optimizer")
        if not isinstance(key, str):
            found = owner.attributes.get(key) if type(owner) is Instance else None
            found = m.narrow(found) if found else by_name.computed(m, owner, name, call.place.node)
            return found or Unknown(parent=owner if isinstance(owner, Instance | Unknown) else None)
        if type(owner) is Mapping and owner.is_configuration and default:
            return m.call_method(owner, "get", call.of(name, default))
        if default and type(owner) is Instance:
            return m.branch(
                _has(m, owner, Const(key)),
                lambda: m.attribute(owner, key, call.place.node),
                lambda: default,
            )
        if type(default) is Const and type(owner) is Unknown and key not in owner.members:
            option = owner.members[key] = conditions.changeable(default)
            if type(option) is Unknown:
                option.parent, option.name = owner, key
        return m.attribute(owner, key, call.place.node)

    return m.spread(
        first_argument(call),
        lambda owner: m.spread(call.get(1) or Unknown(), lambda name: look_up(owner, name)),
    )


@models("setattr")
def _setattr(m: Machine, call: Call) -> Value:
    owner, key, value = (
        first_argument(call),
        key_of(settled(m, call.get(1) or NONE)),
        call.get(2) or Unknown(),
    )
    if isinstance(key, str):
        attributes.set_attribute(m, owner, key, value, call.place)
    elif type(owner) is Instance:
        networks.expose(m, owner)
        if type(key) is Unknown and key.doubtful and not key.name:
            # A name from `named_children()` may be that of any child.
            for name in [
                name for name, child in owner.attributes.items() if networks.is_module(child)
            ]:
                reflection.doubt(m, owner.attributes, name, value)
        if type(key) is Unknown and not key.operands and not owner.network:
            _open_settings(owner)
        modules.keep(m, owner, key, value, call.place)
    return NONE


def _open_settings(owner: Instance) -> None:
    """After a store under an unknown name, each constant is only a default."""
    for name, old in list(owner.attributes.items()):
        if type(old) is Const:
            owner.attributes[name] = conditions.changeable(old)


@models(reflection.UPDATE_ATTRIBUTES)
def _update_attributes(m: Machine, call: Call) -> Value:
    """`self.__dict__.update(...)`, which goes around `__setattr__`."""
    owner, table = call.positional[0], Mapping({}, m.path, m.tick())
    collections.call_method(m, table, "update", call.passing(call.positional[1:]))
    if type(owner) is Instance:
        if not table.exact:
            reflection.doubt_state(m, owner.attributes["__dict__"])
            _open_settings(owner)
        for guard, key, value in containers.pairs(m, table):
            for name in m.cases([(guard, key_of(key))] if type(key) is Const else []):
                m.store(owner.attributes, name, value, owner.born)
    return NONE


@models("issubclass")
def _issubclass(m: Machine, call: Call) -> Value:
    cls, base = first_argument(call), call.get(1)
    if type(cls) is Class and type(base) is Class and not classes.has_hidden_base(m, cls):
        return Const(base in classes.mro(m, cls))
    return Unknown(doubtful=type(cls) is Unknown and cls.doubtful)


@models("vars")
def _vars(m: Machine, call: Call) -> Value:
    return m.attribute(first_argument(call), "__dict__", call.place.node)
