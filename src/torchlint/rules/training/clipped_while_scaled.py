"""Gradients are clipped while a GradScaler still has them scaled.

The scaler multiplies the loss by 65,536 at first, so nearly every gradient exceeds the limit.
`scaler.step` then divides the clipped gradients by the same factor, and little is left of them.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
scaler.scale(model(torch.randn(2, 4)).mean()).backward()
nn.utils.clip_grad_norm_(model.parameters(), 100.0)
scaler.step(optimizer)
scaler.update()
assert model.bias.grad == 1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
scaler.scale(model(torch.randn(2, 4)).mean()).backward()
scaler.unscale_(optimizer)
nn.utils.clip_grad_norm_(model.parameters(), 100.0)
scaler.step(optimizer)
scaler.update()
assert model.bias.grad == 1
```

## Fix safety

There is no fix: `unscale_` may be called only once a step, which matters when gradients accumulate.

## Known misses

- Loops that unscale one optimizer and clip the parameters of another.
"""

from collections.abc import Iterator

from torchlint.analysis.query.chronology import anchor_of
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.scalers import scaled_clips


@rule("TL405", "clipped-before-unscale", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for scaling, clip, step in scaled_clips(context.timeline, context.surroundings):
        anchor = anchor_of(clip.place, step.place)
        if anchor:
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} clips gradients that are still multiplied by the loss "
                "scale, so the step gets far smaller ones than intended; call the scaler's "
                "unscale_(optimizer) first",
                [
                    (scaling.place if scaling else None, "scaled here"),
                    (step.place, "unscaled only here"),
                ],
            )
