"""No argument of a reentrant `checkpoint` requires grad, although the function has parameters.

Its output then requires no grad either, and those parameters never train. Typically the checkpoint
is the first layer, or follows a frozen embedding. torch only warns, unless nothing trainable
follows.

## Error

```text
element 0 of tensors does not require grad
```

## Example

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=True).sum().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=False).sum().backward()
```

## Fix safety

`use_reentrant=False` is unsafe, since the call may work with other inputs. `requires_grad_()` on
the input is no general cure: it raises for token ids.

## Known misses

- Arguments of `forward`, unless a caller in the same file shows that they need no grad.
"""

from collections.abc import Iterator

from torchlint.rules.checkpointing.modes import leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"element 0 of tensors does not require grad", r"None of the inputs have requires_grad")


@rule("TL207", "no-checkpoint-input-needs-grad", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.checked(reentrant=True):
        if context.segments.is_starved(segment):
            yield Finding(
                segment.place.node,
                "no argument of this reentrant checkpoint requires grad, so the parameters "
                "inside it will get no gradient; pass use_reentrant=False",
                fix=leave_reentrant_mode(context, segment),
            )
