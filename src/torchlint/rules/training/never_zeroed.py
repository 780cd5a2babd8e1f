"""A loop backpropagates and steps, but never zeroes the gradients.

Backward adds to `.grad`, and `step()` leaves it alone. Each step then applies the sum of all
gradients so far.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.ones(8, 2, 4):
    model(batch).mean().backward()
    optimizer.step()
assert model.bias.grad == 1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.ones(8, 2, 4):
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()
assert model.bias.grad == 1
```

## Fix safety

There is no fix: the right place depends on which backward passes are meant to add up.

## Known misses

- Loops that hand the optimizer or the model to code out of sight in every turn.
- An optimizer that is made out of sight, if the loop zeroes another one or if a `step` method in
  the project zeroes gradients.
"""

from collections.abc import Iterator

from torchlint.analysis.query.zeroers import Zeroers
from torchlint.analysis.query.zeroing import Zeroing
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL402", "gradients-never-zeroed", __doc__)
def check(context: Context) -> Iterator[Finding]:
    zeroing = Zeroing(context.timeline, Zeroers(context.module, context.project))
    for found in zeroing.missing():
        yield Finding(
            found.anchor.node,
            f"nothing zeroes the gradients between one {context.quote(found.step.place)} and the "
            "next, so each step applies the sum of all earlier gradients; call zero_grad() in "
            "the loop",
            [(found.backward.place, "this adds to the old gradients")],
        )
