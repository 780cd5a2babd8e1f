"""Tensors that stay on the CPU, and meet one that is where the model is."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Invocation, Journal, Load, Operation, Store
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Builtin,
    Class,
    External,
    Instance,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.query import moves, queries
from torchlint.analysis.semantics import placements
from torchlint.ir import nodes
from torchlint.knowledge import names, training


@dataclass(frozen=True, slots=True)
class Stray:
    made: Place
    mixture: Mixture


def made_in_models(journal: Journal) -> Iterator[Stray]:
    """Those that a forward or a loss makes, or takes from a global."""
    for stray in _strays(journal):
        if stray.made.is_checked and _is_models_own(journal, stray):
            yield stray


def kept_as_attributes(journal: Journal) -> Iterator[tuple[Store, Stray]]:
    for stray in _strays(journal):
        use = stray.mixture
        if not stray.made.in_constructor or not use.place.in_forward:
            continue
        for load in journal.all(Load):
            store = load.store
            if store and load.time < use.place.time and store.place.is_checked:
                held = (queries.placement_of(t).device_from for t in queries.tensors(store.value))
                if stray.made in held and _follows_model(journal, use) and not store.is_registered:
                    yield store, stray


def passed_to_moved(journal: Journal) -> Iterator[tuple[Stray, Place]]:
    """Data that meets a model or a tensor after the program has moved that, with the move."""
    for stray in _strays(journal):
        made, use = stray.made, stray.mixture
        if made.in_forward or _is_models_own(journal, stray) or _is_scattered(journal, use):
            continue
        if made.in_constructor and made.receiver and queries.is_module(made.receiver):
            continue
        move = moves.moved_off_cpu(journal, queries.placement_of(use.other), use)
        loader = made.result
        if move and (not is_loader(made) or (loader and _gives_cpu_tensors(loader))):
            yield stray, move


def may_be_moved_by_hand(store: Store) -> bool:
    """Whether its class assigns the attribute again, or has a way of its own to move."""
    cls = store.owner.cls if type(store.owner) is Instance else None
    bodies = [base.node for base in (cls and cls.lineage) or () if type(base) is Class]
    for method in (node for body in bodies for node in body.body if type(node) is nodes.Function):
        assignments = [node for node in nodes.walk(method) if type(node) is nodes.Assign]
        targets = [t for node in assignments if node is not store.place.node for t in node.targets]
        assigned = {node.name for node in nodes.walk(*targets) if type(node) is nodes.Attribute}
        is_assigned = method.name != "__init__" and store.name in assigned
        if is_assigned or method.name in ("to", "cuda", "_apply"):
            return True
    return False


def is_loader(place: Place) -> bool:
    return type(place.result) is Unknown and place.result.origin == training.DATA_LOADER


def _strays(journal: Journal) -> Iterator[Stray]:
    for use in journal.all(Mixture):
        made, place = use.fixed.device_from, use.place
        if use.kind != "device" or made is None or place.in_constructor:
            continue
        is_activation = use.other.history.node and not placements.may_be_number(use.other)
        is_tensor = use.other.storage.is_tensor or is_activation
        if is_tensor and journal.logic.can_happen(place.guard, use.guard):
            if not any(map(moves.allows_for_devices, (made, place))):
                yield Stray(made, use)


def _is_models_own(journal: Journal, stray: Stray) -> bool:
    made, use = stray.made, stray.mixture
    if made.in_constructor or is_loader(made) or not _follows_model(journal, use):
        return False
    if made.in_forward:
        return use.place.in_forward
    entry = use.place.stack()[0]
    if not isinstance(entry.node, nodes.Function | nodes.Class):
        return False  # a script shows what it has moved
    if made.function is None:
        return use.place.in_forward
    owner = made.beside(use.place).receiver
    if owner and queries.is_module(owner):
        return True
    return queries.placement_of(use.other).device == "input" and not use.place.in_forward


def _follows_model(journal: Journal, use: Mixture) -> bool:
    """An argument may be on the CPU on purpose: an image to transform, or a batch's lengths."""
    other, stack = queries.placement_of(use.other), use.place.stack()
    if other.device != "input" or training.LOSS.fullmatch(use.operation):
        return True
    body = stack[1].function.node.body if len(stack) > 1 and stack[1].function else []
    read = {node.name for node in nodes.walk(*body) if type(node) is nodes.Attribute}
    if not use.place.in_forward:
        return "device" in read and other.device_from is not None
    if not (use.other.history.node or other.device_from):
        return False
    around = (place.receiver for place in stack)
    return (
        not read.isdisjoint(("device", "training"))
        or any(type(model) is Instance and queries.has_parameters(model) for model in around)
        or any(_is_loss(op) for op in journal.all(Operation) if op.place.stack()[0] is stack[0])
    )


def _is_loss(operation: Operation) -> bool:
    is_total = operation.name in ("mean", "sum") and len(operation.arguments) == 1
    is_tracked = any(tensor.history.node for tensor in operation.operands)
    return bool(training.LOSS.fullmatch(operation.name)) or (is_total and is_tracked)


def _is_scattered(journal: Journal, use: Mixture) -> bool:
    """The parallel wrappers move a forward's arguments themselves."""
    stack = use.place.stack()
    return any(call.place in stack and _scatters(call.callee) for call in journal.all(Invocation))


def _scatters(callee: Value) -> bool:
    if type(callee) is Builtin and callee.name == "forward":
        callee = callee.receiver
    if type(callee) is External:
        return callee.name.endswith(".data_parallel")
    return type(callee) is Instance and callee.layer in names.WRAPPERS


def _gives_cpu_tensors(source: Value) -> bool:
    """For a loader, a dataset or what they are made of."""
    return all(map(_is_on_cpu, queries.alternatives(source)))


def _is_on_cpu(source: Value) -> bool:
    if type(source) is Instance and source.cls:
        bodies = [base.node for base in source.cls.lineage or () if type(base) is Class]
        given = [value for _, value in (source.made.inputs or [])[1:]]
        placements = [queries.placement_of(t) for value in given for t in queries.tensors(value)]
        return nodes.names_in(*bodies).isdisjoint(("to", "cuda", "device")) and all(
            placement.device in ("", "default", "cpu") for placement in placements
        )
    if type(source) is Unknown and source.call and source.origin.startswith("torch.utils.data."):
        call = source.call
        is_plain = source.origin.endswith(".TensorDataset")
        parts = call.values() if is_plain else [call.get(0, "dataset") or Unknown()]
        is_collated = "collate_fn" in call.keywords or call.more_keywords
        return not is_collated and all(map(_gives_cpu_tensors, parts))
    if type(source) is Unknown and source.origin.startswith("torchvision.datasets."):
        return True
    if type(source) is Unknown and type(source.parent) is Unknown and not source.name:
        return _is_on_cpu(source.parent)  # a part of `random_split`
    tensor = queries.tensor_of(source)
    return type(tensor) is Tensor and queries.placement_of(tensor).device in ("default", "cpu")


def lender(journal: Journal, stray: Stray) -> str | None:
    """A variable that holds a tensor on the right device where the stray is made."""
    made, meeting = stray.made, stray.mixture.place.beside(stray.made)
    if made.function is None:
        return None
    places = [event.place for event in (*journal.all(Operation), *journal.all(Invocation))]
    near = sorted(
        (place for place in places if place.shares_call_with(made)),
        key=lambda place: (place is not meeting, abs(place.time - made.time)),
    )
    bindings = _bindings(made.function.node)
    for place in near:
        for node, value in place.inputs or []:
            if type(node) is nodes.Name and _is_beside(value, stray.mixture.other):
                first, last = sorted((node.start, made.node.start))
                if not any(name == node.name and first < at <= last for name, at in bindings):
                    if journal.logic.implies(made.guard, place.guard):
                        return node.name
    return None


def _is_beside(value: Value, other: Tensor) -> bool:
    def is_beside(tensor: Tensor | None) -> bool:
        if tensor is None or tensor is other:
            return tensor is other
        device = queries.placement_of(tensor).device
        is_activation = device != "input" or tensor.history.node is not None
        return tensor.storage.is_tensor and is_activation and device not in ("", "default", "cpu")

    return all(is_beside(queries.tensor_of(option)) for option in queries.alternatives(value))


def _bindings(function: nodes.Function) -> list[tuple[str, int]]:
    """Each variable that is bound, with the offset from which on it has its new value."""
    found = []
    for node in nodes.walk(*function.body):
        if type(node) is nodes.Assign:
            found += [(name, node.end) for name in nodes.names_in(*node.targets)]
        elif isinstance(node, nodes.For | nodes.Clause | nodes.With) and node.target:
            found += [(name, node.start) for name in nodes.names_in(node.target)]
    return found
