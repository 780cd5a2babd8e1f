"""`checkpoint` gets an argument that is not a tensor, where that does harm.

- A reentrant checkpoint (the default) does not look inside containers. An activation in a tuple, a
  list or a dict gets no gradient if no other argument requires grad, and its graph is walked twice
  if anything else uses it.
- Before torch 1.9, every argument but `None` must be a tensor. This is reported when the target
  torch is that old.
- With no known target and no `use_reentrant` in the call, a container of tensors is reported as a
  warning about those versions. Set `target-torch` to say which versions matter.

## Error

```text
Trying to backward through the graph a second time
```

Before 1.9: "save_for_backward can only save variables, but argument 2 is of type tuple".

## Example

```python
def block(x, pair):
    return x * pair[0] + pair[1]


x = torch.randn(2, 4, requires_grad=True)
pair = nn.Linear(4, 8)(x).tanh().chunk(2, dim=-1)
for _ in range(2):
    x = checkpoint(block, x, pair, use_reentrant=True)
x.sum().backward()
```

## Use instead

```python
def block(x, pair):
    return x * pair[0] + pair[1]


x = torch.randn(2, 4, requires_grad=True)
pair = nn.Linear(4, 8)(x).tanh().chunk(2, dim=-1)
for _ in range(2):
    x = checkpoint(block, x, pair, use_reentrant=False)
x.sum().backward()
```

## Fix safety

`use_reentrant=False` needs torch 1.11 and can break working code, so it is safe only where the call
is sure to fail as it stands. For a target before 1.9, arguments without history are bound into the
callable, which is safe.

## Known misses

- Containers that `forward` receives, unless an annotation or a caller in the same file shows them.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import (
    Const,
    Instance,
    Mapping,
    Sequence,
    Tensor,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import known_tensor
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import FREED, NOT_A_VARIABLE
from torchlint.rules.checkpointing.calls import (
    hidden_input_failure,
    leave_reentrant_mode,
    reentrant_segments,
)
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ANY_ARGUMENT_SINCE = (1, 9)


@rule(
    "TL201", "non-tensor-checkpoint-argument", __doc__, fix="safe", errors=(NOT_A_VARIABLE, FREED)
)
def check(context: Context) -> Iterator[Finding]:
    target = context.environment.torch
    for segment in reentrant_segments(context):
        # Code that names the mode cannot be meant for a torch that lacks the keyword.
        may_be_old = "use_reentrant" not in segment.call.keywords
        if may_be_old and target and target < _ANY_ARGUMENT_SINCE:
            yield from _on_old_torch(context, segment)
        yield from _with_history(context, segment)
    for segment in reentrant_segments(context):
        if target is None and "use_reentrant" not in segment.call.keywords:
            yield from _on_unknown_torch(context, segment)


def _containers(segment: Segment) -> list[Value]:
    given = segment.arguments.positional + (segment.arguments.unplaced or [])
    return [
        option
        for value in given
        for option in queries.alternatives(value)
        if isinstance(option, Sequence | Mapping)
        or (type(option) is Instance and not option.network)
    ]


def _name(context: Context, segment: Segment, value: Value) -> str:
    for node, given in (segment.place.inputs or [])[1:]:
        if value is given or value in queries.alternatives(given):
            return context.quote(node)
    return "an argument"


def _with_history(context: Context, segment: Segment) -> Iterator[Finding]:
    for container in _containers(segment):
        held = {tensor.history.node for tensor in queries.tensors(container)}
        for guard, hidden in context.segments.hidden_inputs[segment]:
            if hidden in held and (
                failure := hidden_input_failure(context, segment, guard, hidden)
            ):
                yield Finding(
                    segment.place.node,
                    f"{_name(context, segment, container)} hides a tensor with history from a "
                    f"reentrant checkpoint, so {failure[0]}; pass use_reentrant=False, or pass "
                    "the tensors one by one",
                    [(hidden.place, "its history starts here")],
                    leave_reentrant_mode(context, segment, is_broken=failure[1]),
                )


def _on_unknown_torch(context: Context, segment: Segment) -> Iterator[Finding]:
    for container in _containers(segment):
        if any(map(known_tensor, queries.contents(container))):
            yield Finding(
                segment.place.node,
                f"{_name(context, segment, container)} is a container of tensors, which "
                "checkpoint rejects on torch 1.8 and older; pass the tensors one by one, pass "
                "use_reentrant=False (torch 1.11 and newer), or set target-torch",
                fix=leave_reentrant_mode(context, segment),
            )


def is_plain(value: Value) -> bool:
    """Whether a value is sure to be neither a tensor nor None."""
    if type(value) is Unknown:
        return bool(value.kind) or (value.default is not None and value.default.value is not None)
    return value.value is not None if type(value) is Const else type(value) is not Tensor


def _on_old_torch(context: Context, segment: Segment) -> Iterator[Finding]:
    plain = {
        position: value
        for position, value in enumerate(segment.arguments.positional, 1)
        if any(map(is_plain, queries.alternatives(value)))
    }
    if plain:
        yield Finding(
            segment.place.node,
            f"{_name(context, segment, next(iter(plain.values())))} is not a tensor, so "
            "checkpoint will raise on torch 1.8 and older, which this project targets; bind it "
            "into the callable, or pass its tensors one by one",
            fix=_bind(context, segment, plain),
        )


def _bind(context: Context, segment: Segment, plain: dict[int, Value]) -> Fix | None:
    node = segment.place.node
    tensors = [tensor for value in plain.values() for tensor in queries.tensors(value)]
    if (
        type(node) is not nodes.Call
        or segment.api != "checkpoint"
        or any(tensor.history.needs_grad for tensor in tensors)
    ):
        return None
    if len(segment.call.positional) != sum(not given.keyword for given in node.arguments):
        return None  # a partial has supplied some
    safe = not any(tensor.history.is_uncertain and tensor.storage.is_tensor for tensor in tensors)
    edit = context.edit.expression(node, codemods.bind_arguments(set(plain)))
    return make_fix("bind the arguments into the callable", edit, safe=safe)
