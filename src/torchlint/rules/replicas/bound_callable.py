"""A module keeps a callable that is bound to itself, so replicas call the original.

A DataParallel replica is a shallow copy. A bound method, a lambda over `self`, a `MethodType`
patch, a bound hook or a plain object that holds the module still uses the weights on the first GPU.

It is [held back](../configuration.md#findings-that-are-held-back) where the project gives each
GPU a process, unless a program is seen to wrap the module in DataParallel or give it to a Trainer.

## Error

```text
Expected all tensors to be on the same device
```

## Example

```python
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 4)
        self.openness = lambda x: self.score(x).sigmoid()

    def forward(self, x):
        return x * self.openness(x)


nn.DataParallel(Gate())(torch.randn(2, 4))
```

## Use instead

```python
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 4)

    def openness(self, x):
        return self.score(x).sigmoid()

    def forward(self, x):
        return x * self.openness(x)


nn.DataParallel(Gate())(torch.randn(2, 4))
```

## Fix safety

There is no fix. Make the callable a method, or subclass instead of patching.

## Known misses

- Callables that are bound to another module than the one that keeps them.
"""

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
from torchlint.ir import nodes
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import kept_for_forward, may_be_replicated
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule

_HOOKS = ("register_forward_hook", "register_forward_pre_hook")
_HARM = "so under DataParallel each replica calls the original, with its weights on the first GPU"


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
        if store.place.in_project and store.name == "forward"
        if _is_patch(store) or _is_alias_of_unseen_method(journal, store)
    ]
    return (store for store in suspects if may_be_replicated(journal, store.owner))


def bound_hooks(journal: Journal) -> Iterator[Invocation]:
    uses = _WeightUses(journal)
    for call in callees.calls(journal, *sorted(_HOOKS)):
        if type(call.callee) is Builtin:
            hook = call.call.get(0, "hook")
            if call.place.in_project and type(hook) is Bound:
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
    return own in nodes.variables_in(*value.function.node.body)


def _is_alias_of_unseen_method(journal: Journal, store: Store) -> bool:
    """Whether a store is like `model.forward = model.features`, of an attribute not seen set."""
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
            owner in queries.with_parents(used) and not _is_given(used, call)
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
            (event.place, parent)
            for event in self._journal.all(Operation)
            for tensor in event.operands
            if (parent := tensor.storage.owner)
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
    parents = list(queries.with_parents(module))
    return any(
        part in parents or getattr(getattr(part, "storage", None), "owner", None) is module
        for _, argument in (call.inputs or [])[1:]
        for part in queries.contents(argument)
    )


@rule("TL304", "callable-bound-to-original", __doc__, errors=(OTHER_DEVICE,), records=replicated)
def check(context: Context) -> Iterator[Finding]:
    for call in bound_hooks(context.journal):
        finding = Finding(
            call.place.node,
            f"the hook is bound to this module, {_HARM}; do its work in forward",
        )
        yield under_data_parallel(
            context, finding, call.place, callees.receiver(call), is_rare=True
        )
    for store in bound_attributes(context.journal):
        is_helper = type(store.value) is Instance
        advice = "pass the module at each call" if is_helper else "make it a method of the class"
        finding = Finding(
            store.place.node,
            f"`{store.name}` is bound to this module, {_HARM}; {advice}",
        )
        yield under_data_parallel(context, finding, store.place, store.owner, is_rare=True)
