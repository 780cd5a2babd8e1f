"""Callables that a module keeps, and that stay bound to it when it is copied."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise

from torchlint.analysis.model.events import Invocation, Journal, Load, Operation, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    Function,
    Instance,
    Partial,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.replication import kept_for_forward, may_be_replicated
from torchlint.ir import nodes

_HOOKS = ("register_forward_hook", "register_forward_pre_hook")


def bound_attributes(journal: Journal) -> Iterator[Store]:
    uses = _WeightUses(journal)
    kept = dict.fromkeys((kept.store, kept.value) for kept in kept_for_forward(journal))
    suspects = [
        store
        for store, value in kept
        if any(uses.are_own(part, store.owner) for part in queries.contents(value))
        or uses.are_kept_by(value, store.owner)
    ]
    suspects += [
        store
        for store in journal.all(Store)
        if store.place.is_checked and store.name == "forward"
        if _is_patch(store) or _is_alias_of_unseen_method(journal, store)
    ]
    return (store for store in suspects if may_be_replicated(journal, store.owner))


def bound_hooks(journal: Journal) -> Iterator[Invocation]:
    uses = _WeightUses(journal)
    for call in callees.calls(journal, *sorted(_HOOKS)):
        if type(call.callee) is Builtin:
            hook = call.call.get(0, "hook")
            if call.place.is_checked and type(hook) is Bound:
                if uses.are_own(hook, hook.receiver):
                    yield call


def _is_patch(store: Store) -> bool:
    value = store.value
    if (
        type(value) is not Bound
        or value.receiver is not store.owner
        or not value.function.node.parameters
    ):
        return False
    own = value.function.node.parameters[0].name
    return any(
        type(node) is nodes.Name and node.name == own
        for node in nodes.walk(*value.function.node.body)
    )


def _is_alias_of_unseen_method(journal: Journal, store: Store) -> bool:
    """As in `model.forward = model.features`, unless the file has put that attribute there."""
    value = store.value
    return (
        type(value) is Unknown
        and value.parent is store.owner
        and value.name != store.name
        and not any(other.name == value.name for other in journal.all(Store))
    )


class _WeightUses:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def are_own(self, value: Value, owner: Value) -> bool:
        """Whether a callable was seen to use the owner's weights without being given them."""
        value = value.function if type(value) is Partial else value
        function = value.function if type(value) is Bound else value
        if type(function) is not Function or (
            type(value) is Function and value.scope.definitions is not None
        ):
            return False
        if type(value) is Bound and not queries.is_module(value.receiver):
            return False
        return any(
            owner in queries.holders(used) and not _is_given(used, call)
            for call, used in self._by_function.get(function, ())
        )

    def are_kept_by(self, helper: Value, owner: Value) -> bool:
        """Whether a plain object was seen to reach the owner's layers through its attributes."""
        if type(helper) is not Instance or helper.network:
            return False
        if any(store.place.in_forward for store in helper.stores.values() if _has_module(store)):
            return False  # it is told which replica is running
        return any(
            load.place.in_forward
            and load.owner is owner
            and queries.has_parameters(load.value)
            and (call := load.place.frame.called_at)
            and not _is_given(owner, call)
            for load in self._journal.by(Load, _receiver).get(helper, ())
        )

    @cached_property
    def _by_function(self) -> dict[Function | None, set[tuple[Place, Value]]]:
        """Each call of a function, with each module whose weights are used during it."""
        has_parameters = cache(queries.has_parameters)
        calls = self._journal.all(Invocation)
        uses = [(call.place, call.callee) for call in calls if has_parameters(call.callee)]
        uses += [
            (event.place, holder)
            for event in self._journal.all(Operation)
            for tensor in event.operands
            if (holder := tensor.storage.owner)
        ]
        found = defaultdict(set)
        for place, used in uses:
            for call, inside in pairwise(place.stack()):
                found[inside.function].add((call, used))
        return found


def _receiver(load: Load) -> Value | None:
    return load.place.receiver


def _has_module(store: Store) -> bool:
    return any(map(queries.is_module, queries.alternatives(store.value)))


def _is_given(module: Value, call: Place) -> bool:
    """Whether a call's arguments hold a module, what it is a part of, or one of its weights."""
    holders = list(queries.holders(module))
    return any(
        part in holders or getattr(getattr(part, "storage", None), "owner", None) is module
        for _, argument in (call.inputs or [])[1:]
        for part in queries.contents(argument)
    )
