"""Work out the name of a module's first parameter."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Store
from torchlint.analysis.model.values import (
    Choice,
    Class,
    Const,
    Instance,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.parameter_paths import PathPart, is_fixed_call
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge import operators


@dataclass(frozen=True, slots=True)
class Candidate:
    steps: tuple[PathPart, ...]
    is_first: bool  # nothing can come before it
    definer: Class | None  # the class whose constructor sets the first attribute of the path

    @property
    def path(self) -> str:
        """The path as code, such as ".layers[0].weight"."""
        return "".join(
            f".{step.name}" if step.is_attribute else f"[{step.name}]" for step in self.steps
        )


def first_parameter(module: Value) -> Candidate | None:
    """The first parameter that every instance has, in the order of `parameters()`."""
    is_first = True
    for steps, definer in _parameters(module, 0):
        if steps:
            return Candidate(steps, is_first, definer)
        is_first = False
    return None


def _parameters(
    module: Value, depth: int
) -> Iterator[tuple[tuple[PathPart, ...] | None, Class | None]]:
    """Paths in order, with None wherever there may be a parameter that has no sure name."""
    if (
        type(module) is not Instance
        or module.pending
        or depth > 8
        or (module.network and module.network.is_reparametrized)
    ):
        yield None, None
        return
    facts = operators.layer(module.layer)
    for weight in facts.weights if facts else ():
        given = [
            module.arguments[name]
            for name in (*weight.requires, *weight.unless)
            if name in module.arguments
        ]
        is_default = not given and all(
            facts and facts.defaults.get(name) for name in weight.requires
        )
        if (weight.requires or weight.unless) and not _shows_arguments(module):
            is_default = False
        if weight.trainable:
            yield ((PathPart(module, weight.name, None),) if is_default else None), module.cls
    # A module's own parameters come before its children's.
    made = {name: _by_constructor(latest) for name, latest in module.stores.items()}
    stores = [store for name, store in made.items() if name and store]
    for store in stores:
        if any(
            type(value) is Tensor and value.storage.role == "parameter"
            for value in queries.alternatives(store.value)
        ):
            step = PathPart(module, store.name, None)
            yield ((step,) if _is_unconditional(store) else None), _definer(store)
    if made.get(""):  # set under a name that is not known
        yield None, None
    for store in stores:
        if any(map(_may_be_module, queries.alternatives(store.value))):
            is_sure = _is_unconditional(store)
            for rest, _ in _parameters(store.value, depth + 1):
                yield (_through(module, store.name, rest) if is_sure else None), _definer(store)
    if type(module.children) is Sequence and not stores:
        for position, (_, child) in enumerate(module.children.items):
            is_sure = _is_spelled_out(module, position, child)
            for rest, _ in _parameters(child, depth + 1):
                yield (_through(module, str(position), rest) if is_sure else None), None
    elif module.children:
        yield None, None


def _shows_arguments(layer: Instance) -> bool:
    call = layer.made.node
    is_own_call = type(call) is nodes.Call and layer.cls is None
    return is_own_call and not any(a.keyword in ("*", "**") for a in getattr(call, "arguments", ()))


def _through(
    module: Instance, name: str, rest: tuple[PathPart, ...] | None
) -> tuple[PathPart, ...] | None:
    return (PathPart(module, name, rest[0].parent), *rest) if rest else None


def _by_constructor(store: Store | None) -> Store | None:
    """What a constructor left. A method that swaps a layer later keeps its name."""
    while store and not store.place.frame.constructor:
        store = store.earlier
    # So does a subclass that makes the same kind of layer anew.
    while store and store.earlier and _kind(store.earlier.value) == _kind(store.value):
        store = store.earlier
    return store


def _may_be_module(value: Value) -> bool:
    """Something unknown is taken for data, unless it is used as a module."""
    if type(value) is Unknown:
        return queries.is_module(value) or _is_called(value, 0)
    return queries.is_module(value)


def _is_called(value: Value, depth: int) -> bool:
    """Whether a value or a part of it runs as a layer, except a part that a module took."""
    if type(value) is not Unknown or depth > 3:
        return False
    if value.network and depth and type(value.network.parent) is Instance:
        return False
    parts = value.members.values()
    return bool(value.network and value.network.is_called) or any(
        _is_called(part, depth + 1) for part in parts
    )


def _definer(store: Store) -> Class | None:
    function = store.place.function
    return function.owner if function else None


def _is_replaced(store: Store) -> bool:
    """Whether something later deletes the attribute, or sets it to another kind of thing."""
    later = store.owner.stores.get(store.name) if type(store.owner) is Instance else None
    while later and later is not store:
        for value in queries.alternatives(later.value):
            if type(value) is not Unknown and _kind(value) != _kind(store.value):
                return True
        later = later.earlier
    return False


def _kind(value: Value) -> object:
    return (value.cls, value.layer) if type(value) is Instance else type(value)


def _is_unconditional(store: Store) -> bool:
    """Whether a constructor always sets the attribute, to a class that no argument chooses."""
    function, statement = store.place.function, store.place.node
    if _is_replaced(store):
        return False
    if not function or function.node.name != "__init__" or statement not in function.node.body:
        return False
    value = statement.value if type(statement) is nodes.Assign else None
    return (
        store.previous is None
        and not isinstance(store.value, Choice | Const)
        and is_fixed_call(value, function.node)
    )


def _iterates_once(clause: nodes.Clause) -> bool:
    """Whether a comprehension's clause is sure to, whatever the constructor is given."""
    source = clause.iterable
    if type(source) is nodes.Call and last_name(source.function) == "range":
        counts = [given.value for given in source.arguments]
        is_filled = len(counts) == 1 and type(counts[0]) is nodes.Literal and bool(counts[0].value)
    else:
        items = source.items if type(source) is nodes.Display else []
        is_filled = any(type(item) is not nodes.Starred for item in items)
    return is_filled and not clause.tests


def _is_spelled_out(container: Instance, position: int, child: Value) -> bool:
    """Whether the container's constructor call shows what is at a position."""
    call, function = container.made.node, container.made.function
    if type(call) is not nodes.Call or container.cls or not call.arguments:
        return False
    items = [given.value for given in call.arguments if not given.keyword]
    if len(items) != len(call.arguments):
        return False
    if container.layer != "torch.nn.Sequential":
        first = items[0]
        items = (
            first.items
            if type(first) is nodes.Display
            else [first.element]
            if type(first) is nodes.Comprehension and all(map(_iterates_once, first.clauses))
            else []
        )
    makers = [place.node for place in child.made.stack()] if type(child) is Instance else []
    return (
        position < len(items)
        and items[position] in makers
        and all(
            is_fixed_call(item, function.node if function else None)
            for item in items[: position + 1]
        )
    )
