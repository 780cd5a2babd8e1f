"""Tensors that stay on the CPU, and meet one that is where the model is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from torchlint.analysis.model.events import (
    Invocation,
    Journal,
    Operation,
    Store,
)
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Builtin,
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


def is_loader(place: Place) -> bool:
    return type(place.result) is Unknown and place.result.origin == training.DATA_LOADER


class Mismatches:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.moves = journal, moves.Moves(journal)
        self._has_parameters = cache(queries.has_parameters)
        self._attributes_in = cache(lambda function: nodes.attributes_in(*function.body))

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
        if use.place.in_script:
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
        bodies = [base.node for base in source.cls.project_mro]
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


def may_be_moved_by_hand(store: Store) -> bool:
    """Whether an attribute's class assigns it again, or has a way of its own to move."""
    for method in store.owner.methods if type(store.owner) is Instance else ():
        assignments = list(nodes.find(nodes.Assign, method))
        targets = [t for node in assignments if node is not store.place.node for t in node.targets]
        assigned = nodes.attributes_in(*targets)
        is_assigned = method.name != "__init__" and store.name in assigned
        if is_assigned or method.name in ("to", "cuda", "_apply"):
            return True
    return False
