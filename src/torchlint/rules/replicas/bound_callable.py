"""A module keeps a callable that is bound to itself, so replicas call the original.

A DataParallel replica is a shallow copy. A bound method, a lambda over `self`, a `MethodType`
patch or a bound hook still uses the weights on the first GPU. The rule applies only in a project
that uses DataParallel.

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

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Operation, Store
from torchlint.analysis.model.values import Bound, Builtin, Function, Partial, Value
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.readings import kept_for_forward, may_be_replicated
from torchlint.rules.rule import rule


@rule("TL304", "callable-bound-to-original", __doc__, errors=(OTHER_DEVICE,))
def check(context: Context) -> Iterator[Finding]:
    suspects = [
        store
        for store, load in kept_for_forward(context)
        if any(
            _uses_own_weights(context, part, store.owner) for part in queries.contents(load.value)
        )
    ]
    suspects += [
        store for store in context.own_events(Store) if store.name == "forward" and _is_patch(store)
    ]
    for call in context.own_events(Invocation):
        hook = call.call.get(0, "hook")
        if (
            type(call.callee) is Builtin
            and call.callee.name == "register_forward_hook"
            and type(hook) is Bound
        ):
            if (
                _uses_own_weights(context, hook, hook.receiver)
                and context.environment.uses_data_parallel
            ):
                yield Finding(
                    call.place.node,
                    "the hook is bound to this module, so DataParallel replicas will call the "
                    "original with its weights on the first GPU; do its work in forward",
                )
    for store in suspects:
        if may_be_replicated(context, store.owner):
            yield Finding(
                store.place.node,
                f"`{store.name}` is bound to this module, so DataParallel replicas will call the "
                "original with its weights on the first GPU; make it a method of the class",
            )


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


def _uses_own_weights(context: Context, value: Value, owner: Value) -> bool:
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
        for call in context.events(Invocation)
        if queries.has_parameters(call.callee)
    ]
    uses += [
        (event.place, holder)
        for event in context.events(Operation)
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
