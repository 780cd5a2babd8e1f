"""An argument of `checkpoint` is changed in place, inside the function or after the call.

Backward recomputes the function from the arguments, which by then have changed. For a tensor
inside a container nothing is raised, and the gradients are wrong. A leading `ReLU(inplace=True)`
and `h += checkpoint(f, h)` are the usual causes.

## Error

```text
a leaf Variable that requires grad is being used in an in-place operation
```

With `use_reentrant=False` it is "modified by an inplace operation".

## Example

```python
block = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4))
x = nn.Linear(4, 4)(torch.randn(2, 4))
checkpoint(block, x, use_reentrant=True).sum().backward()
```

## Use instead

```python
block = nn.Sequential(nn.ReLU(), nn.Linear(4, 4))
x = nn.Linear(4, 4)(torch.randn(2, 4))
checkpoint(block, x, use_reentrant=True).sum().backward()
```

## Fix safety

Inside the function, the out-of-place form is unsafe, because the caller no longer sees the write.
After the call, the fixes are those of TL101.

## Known misses

- Writes that give the same result twice, to an argument that is not known to require grad.
"""

from collections.abc import Iterator
from dataclasses import replace

from torchlint.analysis.model.values import Instance
from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import out_of_place
from torchlint.rules.writes.overwritten import overwritten_saves, uses_for_inference

_ERRORS = (MODIFIED, r"leaf Variable that requires grad")


@rule(
    "TL208",
    "checkpoint-input-modified",
    __doc__,
    fix="safe",
    errors=_ERRORS,
    records=uses_for_inference,
)
def check(context: Context) -> Iterator[Finding]:
    yield from overwritten_saves(context, lambda save: save.node.operation == "checkpoint")
    for segment in context.segments.of_project():
        for write in context.segments.writes_to_inputs(segment):
            fix = out_of_place(context, write.place) if write.place.in_project else None
            cause = write.by.made if type(write.by) is Instance else write.place
            yield Finding(
                segment.place.node,
                f"the checkpointed function changes its argument in place ({context.line(cause)}), "
                "so backward() will raise or recompute from the wrong value; use the out-of-place "
                "form there",
                [(cause, "this writes to the argument")],
                fix and replace(fix, safe=False),
            )
