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

`use_reentrant=False` needs torch 1.11 and can break working code, so it is safe only where the file
itself trains through the call, is sure to fail there, and no other file imports it. For a target
before 1.9, arguments without history are bound into the callable. That is safe if no caller can
pass a tensor in their place.

## Known misses

- Containers that `forward` receives, unless an annotation or a caller in the project shows them.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import Value
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import FREED, NOT_A_VARIABLE
from torchlint.rules.checkpointing.modes import (
    always_calls_torch,
    consequence,
    has_unseen_callers,
    leave_reentrant_mode,
    or_other_mode,
    reveal_hidden_inputs,
)
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ANY_ARGUMENT_SINCE = (1, 9)
_ERRORS = (NOT_A_VARIABLE, FREED)


@rule("TL201", "non-tensor-checkpoint-argument", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    torch, segments = context.environment.releases(), context.segments.of_project(reentrant=True)
    # Code that names the mode cannot be meant for a torch that lacks the keyword.
    may_be_old = [
        segment
        for segment in segments
        if "use_reentrant" not in segment.call.keywords and not segment.is_hand_written
    ]
    for segment in may_be_old if torch.declared_before(_ANY_ARGUMENT_SINCE) else ():
        yield from _on_old_torch(context, segment)
    for segment in segments:
        yield from _with_history(context, segment)
    for segment in may_be_old if not torch.is_declared else ():
        yield from _on_unknown_torch(context, segment)


def _name(context: Context, segment: Segment, value: Value) -> str:
    for node, given in (segment.place.inputs or [])[1:]:
        if value is given or value in queries.alternatives(given):
            return context.quote(node)
    return "an argument"


def _with_history(context: Context, segment: Segment) -> Iterator[Finding]:
    for hidden in context.segments.harmful_inputs(segment):
        if hidden.container:
            yield Finding(
                segment.place.node,
                f"{_name(context, segment, hidden.container)} hides a tensor that requires grad "
                f"from a reentrant checkpoint, so {consequence(hidden)}; "
                + or_other_mode(segment, "pass the tensors one by one"),
                [(hidden.node.place, "the tensor is computed here")],
                partial(reveal_hidden_inputs, context, segment),
            )


def _on_unknown_torch(context: Context, segment: Segment) -> Iterator[Finding]:
    given = segment.arguments.positional + (segment.arguments.unplaced or [])
    for container in queries.containers_among(given):
        if any(map(queries.known_tensor, queries.contents(container))):
            yield Finding(
                segment.place.node,
                f"{_name(context, segment, container)} is a container of tensors, which "
                "checkpoint rejects on torch 1.8 and older; pass the tensors one by one, pass "
                "use_reentrant=False (torch 1.11 and newer), or set target-torch",
                fix=partial(leave_reentrant_mode, context, segment),
            )


def _on_old_torch(context: Context, segment: Segment) -> Iterator[Finding]:
    plain = {
        position: value
        for position, value in enumerate(segment.arguments.positional, 1)
        if any(map(queries.is_plain, queries.alternatives(value)))
    }
    if plain:
        yield Finding(
            segment.place.node,
            f"{_name(context, segment, next(iter(plain.values())))} is not a tensor, so "
            "checkpoint will raise on torch 1.8 and older, which this project targets; bind it "
            "to the function with a lambda, or pass its tensors one by one",
            fix=partial(_bind, context, segment, plain),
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
    safe = (
        not any(tensor.history.is_uncertain and tensor.storage.is_tensor for tensor in tensors)
        and always_calls_torch(context, segment)
        and all(_is_never_a_tensor(context, segment, node, position) for position in plain)
    )
    edit = context.edit.expression(node, codemods.bind_arguments(set(plain)))
    return make_fix("bind the arguments to the function", edit, safe=safe)


def _is_never_a_tensor(context: Context, segment: Segment, call: nodes.Call, position: int) -> bool:
    """Bound into the callable, a tensor would be hidden from the checkpoint."""
    if isinstance(call.arguments[position].value, nodes.Literal | nodes.Display):
        return True
    given = [twin.call.get(position) for twin in context.segments.twins(segment)]
    return not has_unseen_callers(context, segment) and all(
        value and all(map(queries.is_plain, queries.alternatives(value))) for value in given
    )
