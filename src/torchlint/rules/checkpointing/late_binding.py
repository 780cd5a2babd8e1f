"""A checkpointed closure reads a name that has another value by the time of backward.

Backward calls the function again, and a closure then sees the variable's latest value. In a loop
over layers, every segment is recomputed with the last layer. Both modes are affected, and torch
raises nothing: the gradients are wrong.

## Example

```python
layers = [nn.Linear(4, 4), nn.Linear(4, 4)]
x = torch.randn(2, 4, requires_grad=True)
for layer in layers:
    x = checkpoint(lambda h: layer(h), x, use_reentrant=True)
x.sum().backward()
assert layers[0].weight.grad is not None
```

## Use instead

```python
layers = [nn.Linear(4, 4), nn.Linear(4, 4)]
x = torch.randn(2, 4, requires_grad=True)
for layer in layers:
    x = checkpoint(lambda h, layer=layer: layer(h), x, use_reentrant=True)
x.sum().backward()
assert layers[0].weight.grad is not None
```

## Fix safety

For a lambda written in the call, the variables are bound as defaults. That is safe unless one of
them is an activation and the checkpoint is reentrant.

## Known misses

- Variables whose values are unknown, or None by default, as `past_key_value` is in training.
- Attributes that are reassigned only under a condition.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Capture, Event, Load, Segment, Store
from torchlint.analysis.model.logic import FALSE, Guard
from torchlint.analysis.model.values import (
    Bound,
    Const,
    Function,
    Instance,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import known_tensor
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.checkpointing.calls import segments
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL204", "late-binding-in-checkpoint", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    for segment in segments(context):
        yield from _rebound_attributes(context, segment)
        stale = {
            capture: rebinding
            for capture in segment.captures
            if capture.place.is_checked and (rebinding := _rebinding(context, segment, capture))
        }
        for capture, rebinding in stale.items():
            yield Finding(
                segment.place.node,
                f"the checkpointed function reads `{capture.name}`, which changes "
                f"({context.line(rebinding.place)}) before backward calls it again, so the "
                "gradients will be silently wrong; pass it as an argument, or bind it with "
                f"`{capture.name}={capture.name}`",
                [
                    (capture.place, "read here, and again in backward"),
                    (rebinding.place, "changed here"),
                ],
                _bind(context, segment, list(stale)),
            )


def _rebound_attributes(context: Context, segment: Segment) -> Iterator[Finding]:
    logic = context.logic
    for load in context.own_events(Load):
        if not segment.holds(load.time) or not load.store or load.store.time > segment.time:
            continue
        for backward, reached in (
            context.graph.reaching(segment.output_nodes) if known_tensor(load.value) else ()
        ):
            store = load.owner.stores.get(load.name)
            while store and not (
                store.time < backward.time and logic.both(store.guard, load.guard)
            ):
                store = store.earlier
            if (
                store
                and store.time > segment.end
                and known_tensor(store.value)
                and not _is_moved(store)
            ):
                where = logic.all_of(load.guard, store.guard, backward.guard, reached)
                if logic.must_happen(where, _differs(context, load.value, store.value)):
                    yield Finding(
                        segment.place.node,
                        f"the checkpointed function reads {context.quote(load.place)}, which "
                        f"changes ({context.line(store.place)}) before backward calls it again, "
                        "so the gradients will be silently wrong; pass it as an argument",
                        [
                            (load.place, "read here, and again in backward"),
                            (store.place, "changed here"),
                        ],
                    )


def _is_moved(store: Store) -> bool:
    """Whether the new value is the old one on another device, or a cache that is built again."""
    tensor = known_tensor(store.value)
    return tensor is not None and (
        tensor.storage.made_by in names.MOVES or store.guard != store.place.frame.guard
    )


def _rebinding(context: Context, segment: Segment, capture: Capture) -> Event | None:
    logic = context.logic
    for backward, reached in (
        context.graph.reaching(segment.output_nodes) if capture.rebindings else ()
    ):
        # What counts is the last value before the backward.
        earlier = [
            (event, value)
            for event, value in capture.rebindings
            if segment.end < event.time < backward.time and logic.both(event.guard, capture.guard)
        ]
        if earlier:
            event, value = earlier[-1]
            where = logic.all_of(capture.guard, event.guard, backward.guard, reached)
            if logic.must_happen(where, _differs(context, capture.value, value)):
                return event
    return None


def _differs(context: Context, old: Value, new: Value) -> Guard:
    logic, result = context.logic, FALSE
    for old_guard, before in options_of(old):
        for new_guard, after in options_of(new):
            if before is not after and _matters(before) and not _are_equal(before, after):
                result = logic.either(result, logic.both(old_guard, new_guard))
    return result


def _matters(value: Value) -> bool:
    if type(value) is Unknown:
        is_layer = value.network is not None and value.network.is_called
        return (
            is_layer
            or value.is_index
            or (known_tensor(value) is not None and not value.default and not value.parent)
        )
    if type(value) is Const:
        return value.value is not None
    return (
        known_tensor(value) is not None
        or queries.is_module(value)
        or isinstance(value, Bound | Function)
    )


def _are_equal(a: Value, b: Value) -> bool:
    if type(a) is Function and type(b) is Function:
        return a.node is b.node and a.scope is b.scope and not a.defaults
    if type(a) is Bound and type(b) is Bound:
        return a.function is b.function and a.receiver is b.receiver
    return type(a) is Const and type(b) is Const and a.value == b.value


def _bind(context: Context, segment: Segment, captures: list[Capture]) -> Fix | None:
    call = segment.place.node
    function = call.arguments[0].value if type(call) is nodes.Call and call.arguments else None
    if type(function) is not nodes.Function or not all(
        function.start <= capture.place.node.start < function.end for capture in captures
    ):
        return None
    has_history = any(
        tensor.history.node and tensor.history.node.place
        for capture in captures
        if type(capture.value) is not Instance
        for tensor in queries.tensors(capture.value)
    )
    variables = sorted({capture.name for capture in captures})
    # A default is evaluated at once, so each name must be bound wherever the lambda is made.
    twins = [other for other in context.events(Segment) if other.place.node is call]
    if not all(
        context.logic.implies(
            twin.guard,
            context.logic.any_of(read.guard for read in twin.captures if read.name == name),
        )
        for twin in twins
        for name in variables
    ):
        return None
    edit = context.edit.expression(function, codemods.bind_defaults(variables))
    return make_fix(
        "bind the variables as defaults", edit, safe=segment.reentrant is False or not has_history
    )
