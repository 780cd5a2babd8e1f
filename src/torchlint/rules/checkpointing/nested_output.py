"""The function of a reentrant `checkpoint` returns something other than tensors or a flat tuple.

Tensors in a list, a dict, an object or a nested tuple come back without a graph, and torch raises
nothing: the gradients through them are missing. A named tuple comes back as a plain one.

## Example

```python
def pair(x):
    return x * 2, (x * 3,)


x = torch.ones(1, requires_grad=True)
double, (triple,) = checkpoint(pair, x, use_reentrant=True)
(double + triple).backward()
assert x.grad == 5
```

## Use instead

```python
def pair(x):
    return x * 2, x * 3


x = torch.ones(1, requires_grad=True)
double, triple = checkpoint(pair, x, use_reentrant=True)
(double + triple).backward()
assert x.grad == 5
```

## Fix safety

`use_reentrant=False` is unsafe: the call runs today, and that mode can break other things.

## Known misses

- Nested tensors that `forward` only passes on, as it does a cache that no loss uses.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import FieldRead
from torchlint.analysis.query import queries
from torchlint.rules.checkpointing.modes import leave_reentrant_mode, or_other_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"'tuple' object has no attribute", r"element 0 of tensors does not require grad")


@rule("TL206", "nested-checkpoint-output", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project(reentrant=True):
        for lost in context.segments.lost_outputs(segment):
            if lost.is_returned:
                yield Finding(
                    segment.place.node,
                    "the function returns tensors inside a container, which a reentrant "
                    "checkpoint hands back without a graph, so their gradients will be silently "
                    f"missing; {or_other_mode(segment, 'return a flat tuple')}",
                    [
                        (lost.node.place, "this result is nested"),
                        (lost.user.place if lost.user else None, "and feeds the loss here"),
                    ],
                    partial(leave_reentrant_mode, context, segment),
                )
        outputs = queries.alternatives(segment.place.result) if segment.place.result else []
        for read in context.events(FieldRead):
            if read.owner in outputs and context.runs.together(read, segment):
                yield Finding(
                    segment.place.node,
                    "a reentrant checkpoint returns a named tuple as a plain one, so "
                    f"{context.quote(read.place)} ({context.line(read.place)}) will raise "
                    f"AttributeError; {or_other_mode(segment, 'unpack it')}",
                    [(read.place, "read by name here")],
                    partial(leave_reentrant_mode, context, segment),
                )
