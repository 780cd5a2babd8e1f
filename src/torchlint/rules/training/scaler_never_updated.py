"""A GradScaler steps again without an `update()` since its last step.

`update()` ends an iteration: it adjusts the scale, and lets each optimizer be unscaled and stepped
once more. A disabled scaler checks nothing, so the error can wait for the first run on a GPU.

## Error

```text
step() has already been called since the last update()
```

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).mean()).backward()
    scaler.step(optimizer)
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).mean()).backward()
    scaler.step(optimizer)
    scaler.update()
```

## Fix safety

There is no fix: with several optimizers, `update()` belongs after the last one's step.

## Known misses

- An `update()` that runs only under a condition, and a step in every n-th iteration.
"""

from collections.abc import Iterator

from torchlint.analysis.query.chronology import anchor_of
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.scalers import repeats_without_update

_ERRORS = (
    r"(step|unscale_)\(\) has already been called .*since the last update\(\)",
    r"unscale_\(\) is being called after step\(\)",
)


@rule("TL424", "scaler-never-updated", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for earlier, call in repeats_without_update(context.timeline):
        anchor = anchor_of(call.place, earlier.place)
        if anchor:
            yield Finding(
                anchor.node,
                f"{context.quote(call.place)} will raise the second time, since the scaler is not "
                "updated in between; call its update() after each step",
                [(earlier.place, "the call before")],
            )
