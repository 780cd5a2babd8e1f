"""A softmax or sigmoid feeds a loss that expects logits or log-probabilities.

`cross_entropy` and `binary_cross_entropy_with_logits` apply their own activation. Given values
between 0 and 1, they can never reach zero, and their gradients shrink. `nll_loss` takes no
logarithm of its own, so it needs `log_softmax`.

## Example

```python
logits = torch.tensor([[20.0, 0.0, 0.0]], requires_grad=True)
loss = F.cross_entropy(logits.softmax(dim=1), torch.tensor([0]))
assert loss < 0.01
```

## Use instead

```python
logits = torch.tensor([[20.0, 0.0, 0.0]], requires_grad=True)
loss = F.cross_entropy(logits, torch.tensor([0]))
assert loss < 0.01
```

## Fix safety

There is no fix: other code often relies on the model's probabilities.

## Known misses

- Models whose forward is out of sight, or that apply the activation only under a setting of unknown
  value.
- Probabilities that go through anything but views and copies on their way to the loss.
- `F.nll_loss` with `reduction="none"`, which also serves to pick each target's probability.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Operation
from torchlint.analysis.model.values import is_constant
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.losses import made_by


@rule("TL407", "activation-before-logits-loss", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for loss in context.timeline.operations(training.WRONG_ACTIVATIONS):
        if _picks_probabilities(loss):
            continue
        if maker := made_by(context.runs, loss, training.WRONG_ACTIVATIONS[loss.name].__contains__):
            activation = maker.name.lower()
            advice = (
                "takes no logarithm, so it does not compute a likelihood; use log_softmax"
                if loss.name.lower().startswith("nll")
                else "applies its own activation, so the gradients shrink; pass it the logits"
            )
            yield Finding(
                loss.place.node,
                f"{loss.name} gets the output of the {activation} on {context.line(maker.place)} "
                f"and {advice}",
                [(maker.place, "probabilities from here")],
            )


def _picks_probabilities(loss: Operation) -> bool:
    """Whether an `nll_loss` has no reduction, and so only gathers each target's entry."""
    reduction = loss.arguments.get("reduction")
    return loss.name == "nll_loss" and is_constant(reduction, "none")
