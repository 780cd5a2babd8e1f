"""Callables that a module keeps, and that stay bound to it when it is copied."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Journal, Operation, Store
from torchlint.analysis.model.values import Bound, Builtin, Function, Partial, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.replication import kept_for_forward, may_be_replicated
from torchlint.ir import nodes


def bound_attributes(journal: Journal) -> Iterator[Store]:
    suspects = [
        kept.store
        for kept in kept_for_forward(journal)
        if any(
            _uses_own_weights(journal, part, kept.store.owner)
            for part in queries.contents(kept.value)
        )
    ]
    suspects += [
        store
        for store in journal.all(Store)
        if store.place.is_checked and store.name == "forward"
        if _is_patch(store) or _is_alias_of_unseen_method(journal, store)
    ]
    return (store for store in suspects if may_be_replicated(journal, store.owner))


def bound_hooks(journal: Journal) -> Iterator[Invocation]:
    for call in journal.all(Invocation):
        if type(call.callee) is Builtin and call.callee.name == "register_forward_hook":
            hook = call.call.get(0, "hook")
            if call.place.is_checked and type(hook) is Bound:
                if _uses_own_weights(journal, hook, hook.receiver):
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


def _uses_own_weights(journal: Journal, value: Value, owner: Value) -> bool:
    """Whether a callable was seen to use the owner's weights without being given them."""
    value = value.function if type(value) is Partial else value
    function = value.function if type(value) is Bound else value
    if type(function) is not Function or (
        type(value) is Function and value.scope.definitions is not None
    ):
        return False
    if type(value) is Bound and not queries.is_module(value.receiver):
        return False
    uses = [
        (call.place, call.callee)
        for call in journal.all(Invocation)
        if queries.has_parameters(call.callee)
    ]
    uses += [
        (event.place, holder)
        for event in journal.all(Operation)
        for tensor in event.operands
        if (holder := tensor.storage.owner)
    ]
    for place, used in uses:
        for caller, inside in zip(place.stack(), place.stack()[1:], strict=False):
            if inside.function is function and owner in queries.holders(used):
                given = [
                    part
                    for _, argument in (caller.inputs or [])[1:]
                    for part in queries.contents(argument)
                ]
                if not any(
                    part in queries.holders(used)
                    or getattr(getattr(part, "storage", None), "owner", None) is used
                    for part in given
                ):
                    return True
    return False
