"""A layer's raw output feeds a loss that expects probabilities or log-probabilities.

`binary_cross_entropy` raises as soon as a value leaves [0, 1], on a GPU with a device-side assert.
`nll_loss` raises nothing: the loss falls without bound as the scores grow.

## Error

```text
all elements of input should be between 0 and 1
```

## Example

```python
model = nn.Linear(4, 1)
scores = model(100 * torch.randn(8, 4))
loss = F.binary_cross_entropy(scores, torch.ones(8, 1))
```

## Use instead

```python
model = nn.Linear(4, 1)
scores = model(100 * torch.randn(8, 4))
loss = F.binary_cross_entropy_with_logits(scores, torch.ones(8, 1))
```

## Fix safety

There is no fix: a loss object is often shared with calls that do pass probabilities.

## Known misses

- Scores that come from anything but a linear or convolutional layer, or a view of its output.
"""

from collections.abc import Iterator

from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.losses import made_by


@rule("TL408", "logits-into-probability-loss", __doc__, errors=(r"should be between 0 and 1",))
def check(context: Context) -> Iterator[Finding]:
    for loss in context.timeline.operations(training.TWIN_FOR_LOGITS):
        if maker := made_by(context.runs, loss, training.UNBOUNDED_LAYER.fullmatch):
            harm = (
                "will fall without bound"
                if loss.name.lower().startswith("nll")
                else "will raise once a value is outside [0, 1]"
            )
            yield Finding(
                loss.place.node,
                f"{loss.name} gets the raw output of the {maker.name} on "
                f"{context.line(maker.place)}, so it {harm}; use "
                f"{training.TWIN_FOR_LOGITS[loss.name]}",
                [(maker.place, "logits from here")],
            )
