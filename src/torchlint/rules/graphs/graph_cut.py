"""The loss that is backpropagated has been cut from its graph.

`item()`, `detach()`, `.data`, NumPy, `argmax` and `torch.tensor(...)` give values without a graph.
A loss that is built only from those cannot send a gradient to anything. Setting `requires_grad` on
it makes the error go away, and the model then never trains.

## Error

```text
element 0 of tensors does not require grad and does not have a grad_fn
```

## Example

```python
layer = nn.Linear(4, 4)
losses = [layer(row).sum() for row in torch.randn(2, 4)]
torch.tensor(losses).mean().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
losses = [layer(row).sum() for row in torch.randn(2, 4)]
torch.stack(losses).mean().backward()
```

## Fix safety

There is no fix, because the computation has to be written again with torch's operations.

## Known misses

- A loss of which only one term is cut. That is how a constant or a target is meant to be made.
- A loss that also depends on a value of unknown origin, such as an argument, since that may have
  a graph.
- A backward that a framework runs, or that is in a file which imports this one.
"""

from collections.abc import Iterator

from torchlint.analysis.query.cuts import Cuts
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"element \d+ of tensors does not require grad",)


@rule("TL107", "loss-cut-from-graph", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for cut in Cuts(context.journal).all():
        if context.runs.can_happen(cut.place, given=[cut.backward]):
            outcome = "reach no weights" if cut.is_hidden else "raise"
            yield Finding(
                cut.place.node,
                f"{context.quote(cut.place)} cuts the loss from its graph, so the backward on "
                f"{context.line(cut.backward.place)} will {outcome}; compute the loss with "
                "torch's differentiable operations, and join tensors with torch.stack",
                [(cut.backward.place, "the backward")],
            )
