"""`autograd.grad` or `backward(inputs=...)` goes through a reentrant `checkpoint`.

A reentrant segment runs a whole backward of its own, which cannot stop at chosen inputs. Gradient
penalties and meta-learning run into this.

## Error

```text
is incompatible with .grad()
```

## Example

```python
x = torch.randn(4, requires_grad=True)
y = checkpoint(torch.tanh, x, use_reentrant=True)
torch.autograd.grad(y.sum(), x)
```

## Use instead

```python
x = torch.randn(4, requires_grad=True)
y = checkpoint(torch.tanh, x, use_reentrant=False)
torch.autograd.grad(y.sum(), x)
```

## Fix safety

`use_reentrant=False` is unsafe, since other callers may rely on the reentrant mode.

## Known misses

- A library's checkpoint whose users call `autograd.grad` in their own code.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.rules.checkpointing.modes import leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"incompatible with \.grad\(\)", r"Checkpointing is not compatible with \.grad\(\)")


@rule("TL210", "grad-through-reentrant-checkpoint", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.reentrant:
        if segment.is_hand_written:
            continue  # the refusal is in torch's own backward
        for backward in context.segments.partial_backwards(segment):
            is_own = segment.place.in_project
            anchor = segment.place if is_own else backward.place.beside(segment.place)
            if anchor.in_project:
                yield Finding(
                    anchor.node,
                    f"{context.quote(backward.place)} ({context.line(backward.place)}) goes "
                    f"through a reentrant checkpoint ({context.line(segment.place)}), so it "
                    "will raise; pass use_reentrant=False to checkpoint",
                    [
                        (backward.place, "asks for chosen gradients"),
                        (segment.place, "reentrant checkpoint"),
                    ],
                    partial(leave_reentrant_mode, context, segment) if is_own else None,
                )
