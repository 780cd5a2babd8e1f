"""Tensors that stay on the CPU, and meet one that is where the model is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from torchlint.analysis.model.events import (
    Invocation,
    Journal,
    Load,
    Operation,
    Store,
    frame_of,
    place_of,
)
from torchlint.analysis.model.placement_events import Conversion, Mixture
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
from torchlint.analysis.query import callees, moves, queries
from torchlint.analysis.semantics import casts, losses, placements
from torchlint.ir import nodes
from torchlint.knowledge import names, training


@dataclass(frozen=True, slots=True)
class DeviceMismatch:
    made: Place
    mixture: Mixture


def made_in_models(journal: Journal) -> Iterator[DeviceMismatch]:
    """CPU tensors that a forward or a loss makes, or takes from a global. One per expression."""
    mismatches, found = _Mismatches(journal), set()
    for mismatch in mismatches:
        if mismatch.made.in_project and mismatch.made.node not in found:
            if mismatches.is_models_own(mismatch) and mismatches.is_reached(mismatch):
                found.add(mismatch.made.node)
                yield mismatch


def kept_as_attributes(journal: Journal) -> Iterator[tuple[Store, DeviceMismatch]]:
    mismatches = _Mismatches(journal)
    kept = [
        mismatch
        for mismatch in mismatches
        if mismatch.made.in_constructor and mismatch.mixture.place.in_forward
    ]
    first_loads = _first_loads(journal) if kept else {}
    for mismatch in kept:
        loads = first_loads.get(mismatch.made, {})
        stores = [store for store, load in loads.items() if load.time < mismatch.mixture.place.time]
        if (
            stores
            and mismatches.follows_model(mismatch.mixture)
            and mismatches.is_reached(mismatch)
        ):
            for store in stores:
                del loads[store]
                yield store, mismatch


def _first_loads(journal: Journal) -> dict[Place | None, dict[Store, Load]]:
    """The plain attributes that are read, by what gave their tensors a device."""
    first: dict[Store, Load] = {}
    for load in journal.all(Load):
        if load.store and load.store.place.in_project and not load.store.is_registered:
            first.setdefault(load.store, load)
    found: defaultdict[Place | None, dict[Store, Load]] = defaultdict(dict)
    for store, load in first.items():
        for tensor in queries.tensors(store.value):
            found[queries.placement_of(tensor).device_from][store] = load
    return found


def passed_to_moved(journal: Journal) -> Iterator[tuple[DeviceMismatch, Place]]:
    """Data that meets a model or a tensor after the program has moved that, with the move."""
    mismatches = _Mismatches(journal)
    for mismatch in mismatches:
        made, use = mismatch.made, mismatch.mixture
        is_kept = made.in_constructor and made.receiver and queries.is_module(made.receiver)
        if made.in_forward or is_kept:
            continue
        move = mismatches.moves.off_cpu(queries.placement_of(use.other), use)
        if not move or mismatches.is_models_own(mismatch) or mismatches.is_scattered(use):
            continue
        if not is_loader(made) or (made.result and mismatches.is_on_cpu(made.result)):
            if mismatches.is_reached(mismatch):
                yield mismatch, move


def may_be_moved_by_hand(store: Store) -> bool:
    """Whether an attribute's class assigns it again, or has a way of its own to move."""
    cls = store.owner.cls if type(store.owner) is Instance else None
    bodies = [base.node for base in (cls and cls.mro) or () if type(base) is Class]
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


class _Mismatches:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.moves = journal, moves.Moves(journal)
        self._has_parameters = cache(queries.has_parameters)
        self._attributes_in = cache(_attributes_in)

    def __iter__(self) -> Iterator[DeviceMismatch]:
        for use in self._journal.all(Mixture):
            made = use.fixed.device_from
            if use.kind == "device" and made and not use.place.in_constructor:
                is_activation = use.other.history.node and not placements.may_be_number(use.other)
                if use.other.storage.is_tensor or is_activation:
                    yield DeviceMismatch(made, use)

    def is_reached(self, mismatch: DeviceMismatch) -> bool:
        """Whether some run meets the mismatch. Asked last, since it is costly."""
        use = mismatch.mixture
        is_allowed_for = any(map(moves.allows_for_devices, (mismatch.made, use.place)))
        return not is_allowed_for and self._journal.logic.can_happen(use.place.guard, use.guard)

    def is_models_own(self, mismatch: DeviceMismatch) -> bool:
        made, use = mismatch.made, mismatch.mixture
        if made.in_constructor or is_loader(made) or not self.follows_model(use):
            return False
        if made.in_forward:
            return use.place.in_forward and not self._is_between_unmoved_models(mismatch)
        entry = use.place.stack()[0]
        if not isinstance(entry.node, nodes.Function | nodes.Class):
            return False  # a script shows what it has moved
        if made.function is None:
            return use.place.in_forward
        owner = made.beside(use.place).receiver
        if owner and queries.is_module(owner):
            return True
        return queries.placement_of(use.other).device == "input" and not use.place.in_forward

    def _is_between_unmoved_models(self, mismatch: DeviceMismatch) -> bool:
        """Code that moved the second model might move the first one's result too."""
        made, use = mismatch.made, mismatch.mixture
        caller = made.beside(use.place)
        if caller.in_forward or (caller.receiver and queries.is_module(caller.receiver)):
            return False
        first, second = ([*place.frame.modules_in_forward()][-1] for place in (made, use.place))
        return first is not second and self.moves.is_as_built(queries.placement_of(use.other), use)

    def follows_model(self, use: Mixture) -> bool:
        """An argument may be on the CPU on purpose: an image to transform, or a batch's lengths."""
        other = queries.placement_of(use.other)
        if other.device != "input" or losses.is_criterion(use.operation):
            return True
        stack = use.place.stack()
        entered = stack[1].function if len(stack) > 1 else None
        read = self._attributes_in(entered.node) if entered else set()
        if not use.place.in_forward:
            return "device" in read and other.device_from is not None
        if not (use.other.history.node or other.device_from):
            return False
        around = (place.receiver for place in stack)
        return (
            not read.isdisjoint(("device", "training"))
            or any(type(model) is Instance and self._has_parameters(model) for model in around)
            or stack[0] in self._entries_with_a_loss
        )

    @cached_property
    def _entries_with_a_loss(self) -> set[Place]:
        return {
            op.place.stack()[0]
            for op in self._journal.all(Operation)
            if losses.is_criterion(op.name) or (op.place.result and losses.is_loss(op.place.result))
        }

    def is_on_cpu(self, loader: Value) -> bool:
        """Whether a loader's dataset, or code that moves its batches, shows it on the CPU."""
        is_declared = type(loader) is Unknown and bool(loader.name)
        return loader in self._moved_from if is_declared else _gives_cpu_tensors(loader)

    @cached_property
    def _moved_from(self) -> set[Value]:
        moved = (
            callees.receiver(call)
            for call in callees.calls(self._journal, ".cuda", ".to")
            if not any(map(casts.is_dtype, call.call.values()))
        )
        return {parent for value in moved for parent in queries.with_parents(value)}

    def is_scattered(self, use: Mixture) -> bool:
        """The parallel wrappers move a forward's arguments themselves."""
        return not self._scatterings.isdisjoint(use.place.stack())

    @cached_property
    def _scatterings(self) -> set[Place]:
        return {call.place for call in self._journal.all(Invocation) if _scatters(call.callee)}


def _attributes_in(function: nodes.Function) -> set[str]:
    return {node.name for node in nodes.walk(*function.body) if type(node) is nodes.Attribute}


def _scatters(callee: Value) -> bool:
    if type(callee) is Builtin and callee.name == "forward":
        callee = callee.receiver
    if type(callee) is External:
        return callee.name.endswith(".data_parallel")
    return type(callee) is Instance and callee.layer in names.WRAPPERS


def _gives_cpu_tensors(source: Value) -> bool:
    """Whether a loader, a dataset or what they are made of gives tensors on the CPU."""
    return all(map(_is_on_cpu, queries.alternatives(source)))


def _is_on_cpu(source: Value) -> bool:
    if type(source) is Instance and source.cls:
        bodies = [base.node for base in source.cls.mro or () if type(base) is Class]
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


def is_only_computed_with(journal: Journal, mismatch: DeviceMismatch) -> bool:
    """Whether the CPU tensor and its results meet nothing that may need them on the CPU."""

    def is_the_cpu_tensor(tensor: Tensor) -> bool:
        return queries.placement_of(tensor).device_from is mismatch.made

    def can_follow(tensor: Tensor) -> bool:
        placement = queries.placement_of(tensor)
        made = placement.device_from if placement.device in ("default", "cpu") else None
        is_made_here = made is not None and (
            made.in_forward or made.shares_call_with(mismatch.made)
        )
        is_number = not tensor.storage.is_tensor and placements.may_be_number(tensor)
        return is_made_here or is_number or _is_beside(tensor, mismatch.mixture.other)

    time, operations = mismatch.made.time, journal.by(Operation, place_of)
    for call in journal.around(Invocation, time):
        callee = call.callee
        is_pythons = type(callee) is Builtin and not queries.tensor_of(callee.receiver)
        if not (is_pythons or call.place.is_followed or call.place in operations):
            if any(
                is_the_cpu_tensor(t) for value in call.call.values() for t in queries.tensors(value)
            ):
                return False
    return all(
        all(map(can_follow, operation.operands))
        for operation in journal.around(Operation, time)
        if any(map(is_the_cpu_tensor, operation.operands))
    ) and not any(
        e.placement.device_from is mismatch.made for e in journal.around(Conversion, time)
    )


def device_sources(journal: Journal, mismatch: DeviceMismatch) -> list[str]:
    """The variables that hold a tensor on the right device at the factory call, best first."""
    made, meeting = mismatch.made, mismatch.mixture.place.beside(mismatch.made)
    if made.function is None:
        return []
    operations, calls = journal.by(Operation, frame_of), journal.by(Invocation, frame_of)
    near = sorted(
        (event.place for event in (*operations.get(made.frame, ()), *calls.get(made.frame, ()))),
        key=lambda place: (place is not meeting, abs(place.time - made.time)),
    )
    bindings, found = _bindings(made.function.node), []
    out_of_scope = {
        name
        for node in nodes.walk(made.function.node)
        if type(node) is nodes.Comprehension and not node.start < made.node.start < node.end
        for name in nodes.names_in(*(clause.target for clause in node.clauses))
    }
    for place in near:
        for node, value in place.inputs or []:
            if type(node) is nodes.Name and _is_beside(value, mismatch.mixture.other):
                first, last = sorted((node.start, made.node.start))
                if not any(name == node.name and first < at <= last for name, at in bindings):
                    if journal.logic.implies(made.guard, place.guard):
                        found.append(node.name)
    return [name for name in dict.fromkeys(found) if name not in out_of_scope]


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
