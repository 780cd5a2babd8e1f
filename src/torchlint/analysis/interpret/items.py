"""Subscripts and iteration, for every kind of value."""

from torchlint.analysis.interpret import classes
from torchlint.analysis.model.events import ItemStore
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Builtin,
    Choice,
    Const,
    External,
    Function,
    Instance,
    Mapping,
    Sequence,
    Slice,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import (
    arrays,
    autograd,
    containers,
    indexing,
    loaders,
    networks,
    placements,
    reflection,
    texts,
)
from torchlint.analysis.semantics.conditions import key_of, kind_of, settled
from torchlint.analysis.semantics.distributed import environment_variable
from torchlint.analysis.semantics.operations import sibling_views
from torchlint.analysis.semantics.readings import note_use
from torchlint.ir import nodes
from torchlint.knowledge.training import DATA_LOADER

_LONGEST_CODE = 6  # as in "conv, norm, relu" spelt "cnr"


def index_inputs(m: Machine, node: nodes.Node, key: Value) -> list[tuple[nodes.Node, Value]]:
    """Each part of an index with its value."""
    if type(node) is nodes.Display and type(key) is Sequence and len(node.items) == len(key.items):
        return [(part, value) for part, (_, value) in zip(node.items, key.items, strict=True)]
    return [(node, key)]


def _special(m: Machine, owner: Instance, name: str, call: Call) -> Value | None:
    if owner.cls and type(classes.find(m, owner.cls, name)) is Function:
        return m.call_method(owner, name, call)
    return None


def _note_read(m: Machine, container: Sequence | Mapping, place: Place) -> None:
    if m.segment and container.time < m.segment.time:
        m.note_effect("read", place, container)


def get_item(m: Machine, owner: Value, key: Value, place: Place) -> Value:
    match owner:
        case Tensor():
            return indexing.get(m, owner, key, place)
        case Sequence():
            _note_read(m, owner, place)
            if type(key) is Slice:
                return containers.sliced(m, owner, key)
            note_use(m, owner, "index", place)
            return m.spread(key, lambda option: containers.item_at(m, owner, option))
        case Mapping():
            _note_read(m, owner, place)
            if (
                type(owner.factory) is External
                and type(key) is Const
                and key.value not in owner.slots
            ):
                containers.set_value(m, owner, key, m.call(owner.factory, Call(place, [], {})))
            return m.spread(key, lambda option: containers.value_at(m, owner, option))
        case Unknown():
            return _of_unknown(m, owner, key, place)
        case Choice():
            return m.spread(owner, lambda option: get_item(m, option, key, place))
        case Instance():
            return _of_instance(m, owner, key, place)
        case Const() if type(owner.value) is str:
            return texts.item(m, owner, key)
        case External() if owner.name == "os.environ":
            return environment_variable(m, key)
        case External() if owner.name == "sys.argv":
            argument = Unknown(presets=())
            return m.answers.setdefault((owner, key_of(key)), argument)
        case Builtin(name="__dict__"):  # of a module, as a table of its classes
            return m.call(m.external("builtins.getattr"), Call(place, [owner.receiver, key], {}))
        case External() if owner.name.startswith("typing."):
            return owner
    return Unknown()


def _of_instance(m: Machine, owner: Instance, key: Value, place: Place) -> Value:
    networks.expose(m, owner)
    if type(owner.children) is Mapping and not owner.network:
        own = _special(m, owner, "__getitem__", Call(place, [key], {}))
        return own or get_item(m, owner.children, key, place)
    if owner.children:
        item = get_item(m, owner.children, key, place)
        if type(key) is Slice and type(item) is Sequence:
            return Instance(None, m.path, place, owner.network, layer=owner.layer, children=item)
        networks.adopt(owner, item)
        return item
    if not owner.network and (found := owner.attributes.get(key_of(key))):
        return m.narrow(found)  # an output class that is a mapping of its fields
    if not owner.network and (fields := autograd.tensors_in(m, owner)) and type(key) is Const:
        return networks.opaque_call(m, "item", [tensor for _, tensor in fields], place)
    return _special(m, owner, "__getitem__", Call(place, [key], {})) or Unknown(parent=owner)


def _has_text(m: Machine, key: Value) -> bool:
    parts = [part for _, part in key.items] if type(key) is Sequence else [key]
    return any(kind_of(settled(m, part)) == "text" for part in parts)


def _is_tensor_index(m: Machine, key: Value) -> bool:
    """Whether a key is like that of `x[:, 0]`. That of `inputs["image", 0]` is a dict's."""
    return type(key) is Sequence and not _has_text(m, key)


def _of_unknown(m: Machine, owner: Unknown, key: Value, place: Place) -> Value:
    reflection.doubt_state(m, owner)
    if owner.kind:
        is_number = owner.kind == "shape" and type(key) is not Slice
        part = Unknown("number" if is_number else owner.kind, doubtful=owner.doubtful)
        return owner.members.setdefault(("item", key_of(key)), part) if type(key) is Const else part
    if tensor := autograd.known_tensor(owner):
        return indexing.get(m, tensor, key, place)
    if _is_tensor_index(m, key) or (type(key) is Slice and not networks.parent_of(owner)):
        return Unknown(tensor=indexing.get(m, autograd.as_tensor(owner), key, place))
    name = ("item", key_of(settled(m, key)))
    if name not in owner.members:
        owner.members[name] = networks.part_of(m, owner, "")
        if owner.tensor:
            owner.tensor.storage.is_exposed = True
    return m.narrow(owner.members[name])


def set_item(m: Machine, owner: Value, key: Value, value: Value, place: Place) -> None:
    if type(owner) is Choice:
        for option in m.cases(owner.options):
            set_item(m, option, key, value, place)
    elif type(owner) is Tensor:
        indexing.put(m, owner, key, value, place)
    elif type(owner) is Unknown:
        arrays.note_assignment(m, owner, key, value, place)
        reflection.doubt_state(m, owner)
        is_tensor = owner.tensor and (owner.tensor.storage.is_tensor or owner.tensor.storage.role)
        if _is_tensor_index(m, key) or (is_tensor and not _has_text(m, key)):
            indexing.put(m, autograd.as_tensor(owner), key, value, place)
        else:
            placements.forget_encoding(owner)
            if m.frame.in_project and owner.tensor and owner.tensor.history.node:
                if not _has_text(m, key):
                    m.journal.add(ItemStore(place, m.path, m.clock))
            autograd.expose(m, value)
            _doubt_entries(m, owner, key)
            m.store(owner.members, ("item", key_of(settled(m, key))), value, TRUE)
    elif type(owner) is Instance:
        networks.expose(m, owner)
        if owner.children:
            networks.adopt(owner, value)
            set_item(m, owner.children, key, value, place)
        elif not _special(m, owner, "__setitem__", Call(place, [key, value], {})):
            m.store(owner.attributes, key_of(key), value, owner.born)
    elif isinstance(owner, Sequence | Mapping):
        if owner.time < m.frame.scope.time:
            autograd.expose(m, value)
        if isinstance(owner, Mapping):
            owner.exact &= owner.time >= m.sampled_since
            containers.set_value(m, owner, key, value)
        elif type(key) is Slice:
            containers.forget(m, owner)
        else:
            containers.set_item(m, owner, key, value)


def _doubt_entries(m: Machine, table: Unknown, key: Value) -> None:
    """A store under an unknown key may replace any tensor that was stored under a name."""
    if type(key := settled(m, key)) is Unknown and key.kind != "number":
        for slot, entry in list(table.members.items()):
            match slot:
                case ("item", str()) if any(autograd.known_tensor(v) for _, v in options_of(entry)):
                    reflection.doubt(m, table.members, slot, Unknown())


def iterate(m: Machine, value: Value, node: nodes.Node) -> Sequence:
    """The items that a loop over a value would get."""
    match value:
        case Sequence():
            if m.segment:
                _note_read(m, value, m.here(node))
            return value
        case Const(value=str(text)) if len(text) <= _LONGEST_CODE:
            return m.sequence("iterator", [Const(letter) for letter in text])
        case Mapping():
            keys = [(guard, key) for guard, key, _ in containers.pairs(m, value)]
            return Sequence(
                "iterator", keys, value.exact and len(value.slots) <= containers.LONGEST, m.clock
            )
        case Choice():
            parts = [
                (guard, iterate(m, option, node))
                for guard, option in value.options
                if type(option) is not Const
            ]
            found = [
                (m.logic.both(outer, guard), item)
                for outer, part in parts
                for guard, item in part.items
            ]
            return containers.joined(
                m, "iterator", Sequence("iterator", found, all(part.exact for _, part in parts))
            )
        case Instance():
            networks.expose(m, value)
            inner = value.children or _special(m, value, "__iter__", Call(m.here(node), [], {}))
            if isinstance(inner, Sequence | Mapping):
                return iterate(m, inner, node)
        case Tensor() | Unknown() if tensor := autograd.known_tensor(value):
            return sibling_views(m, tensor, "iteration", m.here(node))
        case Unknown() if (
            value.kind or networks.parent_of(value) or (value.tensor and value.tensor.history.node)
        ):
            place = m.here(node)
            return m.sequence(
                "iterator", [_of_unknown(m, value, Const(k), place) for k in (0, -1)], exact=False
            )
    if type(value) is Unknown and value.origin == DATA_LOADER:
        loaders.note_sample(m, value)
    doubtful = type(value) is Unknown and value.doubtful
    return m.sequence(
        "iterator", [Unknown(doubtful=doubtful, parent=value) for _ in range(2)], exact=False
    )
