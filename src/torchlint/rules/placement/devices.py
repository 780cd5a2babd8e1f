"""Tensors that stay on the CPU, and meet one that is where the model is."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from torchlint.analysis.model.events import (
    Event,
    Invocation,
    Journal,
    Operation,
    Store,
)
from torchlint.analysis.model.logic import FALSE, Guard
from torchlint.analysis.model.placement_events import Mixture
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Builtin,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import moves, queries
from torchlint.analysis.semantics import losses, placements
from torchlint.ir import nodes
from torchlint.knowledge import names, training


@dataclass(frozen=True, slots=True)
class DeviceMismatch:
    made: Place
    mixture: Mixture


def is_loader(place: Place) -> bool:
    return type(place.result) is Unknown and place.result.origin == training.DATA_LOADER


def is_brought_back(place: Place) -> bool:
    return type(place.node) is nodes.Call and nodes.last_name(place.node.function) == "cpu"


class Mismatches:
    def __init__(self, journal: Journal) -> None:
        self._journal, self.moves = journal, moves.Moves(journal)
        self._has_parameters = cache(queries.has_parameters)
        self._attributes_in = cache(lambda function: nodes.attributes_in(*function.body))

    def __iter__(self) -> Iterator[DeviceMismatch]:
        for use in self._journal.all(Mixture):
            made = use.fixed.device_from
            if use.kind == "device" and made and not use.place.in_constructor:
                if not self._is_always_on_cpu(made, use):
                    continue
                is_activation = use.other.history.node and not placements.may_be_number(use.other)
                if use.other.storage.is_tensor or is_activation:
                    yield DeviceMismatch(made, use)

    def _is_always_on_cpu(self, made: Place, use: Mixture) -> bool:
        """A move to the CPU under a test, or by a device's name, may be for runs without a GPU."""
        if nodes.last_name(getattr(made.node, "function", None)) in ("cpu", "type"):
            return self._journal.logic.implies(use.place.guard, made.guard)
        return use.fixed.device != "cpu"

    def is_reached(self, mismatch: DeviceMismatch) -> bool:
        """Whether some run meets the mismatch. Asked last, since it is costly."""
        journal, use = self._journal, mismatch.mixture
        runs = use.place.guard
        for place in mismatch.made, use.place:
            runs = moves.runs_on_gpu(journal, place, runs)
        use_start = journal.spans_around(use.time)[-1][0]
        # As in `if use_gpu: x = x.cuda()`, whose test the model's move may lack.
        is_moved_in_other_runs = any(
            use_start <= move.time < use.time and not journal.logic.overlap(move.guard, use.guard)
            for move in self._moves_by_origin.get(mismatch.made, ())
        )
        return not is_moved_in_other_runs and journal.logic.can_happen(runs, use.guard)

    @cached_property
    def _moves_by_origin(self) -> dict[Place | None, list[Event]]:
        found = defaultdict(list)
        for move, moved in moves.transfers(self._journal, "cuda", "to"):
            for tensor in queries.tensors(moved) if moves.may_move_to_gpu(move.place) else ():
                found[queries.placement_of(tensor).device_from].append(move)
        return found

    def runs_on_gpu(self, mismatch: DeviceMismatch) -> Guard:
        """The runs that meet a mismatch, if the entry itself has moved the other operand."""
        use = mismatch.mixture
        return use.guard if self.moves.off_cpu(queries.placement_of(use.other), use) else FALSE

    def is_models_own(self, mismatch: DeviceMismatch) -> bool:
        made, use = mismatch.made, mismatch.mixture
        if made.in_constructor or is_loader(made) or is_brought_back(made):
            return False
        if not self.follows_model(use):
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
