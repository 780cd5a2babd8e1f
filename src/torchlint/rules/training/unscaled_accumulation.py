"""Gradients of several batches add up before a step, and the loss is not divided by their number.

The step is then that many times larger than one large batch would give. The rule is off by default,
because Adam hardly notices the scale, and a learning rate may have been tuned for it.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.ones(8, 2, 4)
for index, batch in enumerate(batches):
    scores = model(batch)
    loss = F.l1_loss(scores, torch.full((2, 1), -100.0))
    loss.backward()
    if (index + 1) % 4 == 0:
        gradient = model.bias.grad.item()
        optimizer.step()
        optimizer.zero_grad()
assert gradient == 1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = torch.ones(8, 2, 4)
for index, batch in enumerate(batches):
    scores = model(batch)
    loss = F.l1_loss(scores, torch.full((2, 1), -100.0))
    (loss / 4).backward()
    if (index + 1) % 4 == 0:
        gradient = model.bias.grad.item()
        optimizer.step()
        optimizer.zero_grad()
assert gradient == 1
```

## Fix safety

There is no fix: dividing the loss changes the effective learning rate.

## Known misses

- Losses that are not the direct result of one of torch's loss functions.
"""

from collections.abc import Iterator
from itertools import pairwise

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.values import Const, Instance
from torchlint.analysis.query.timeline import Timeline
from torchlint.analysis.semantics.losses import is_criterion
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL422", "unscaled-accumulation", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    timeline, runs = context.timeline, context.runs
    for first, second in pairwise(timeline.backwards):
        iteration = timeline.repeating(first, second)
        if (
            not iteration
            or not second.place.in_project
            or not timeline.next(timeline.steps, second)
        ):
            continue
        resets = [
            *timeline.between(timeline.possible_steps, first, second),
            *timeline.between(timeline.zeroings, first, second),
        ]
        # A framework's own backward may divide the loss.
        is_plain = type(second.place.node) is nodes.Call and not second.place.node.arguments
        if (
            is_plain
            and starts_from_a_mean(timeline, second)
            and runs.can_happen(runs.none_of(resets), given=[first, second])
        ):
            yield Finding(
                second.place.node,
                f"{context.quote(second.place)} adds up the gradients of several batches, so the "
                "step is that many times larger; divide the loss by their number",
            )


def starts_from_a_mean(timeline: Timeline, backward: Backward) -> bool:
    """Whether a backward starts at a loss of torch's that does not grow with its batch."""
    roots = [root for _, root in backward.roots]
    if not roots or not all(is_criterion(root.operation) for root in roots):
        return False
    for call in (call for root in roots if root.place for call in timeline.calls_at(root.place)):
        given = call.callee.arguments if type(call.callee) is Instance else call.call.keywords
        if type(reduction := given.get("reduction")) is Const and reduction.value == "sum":
            return False
    return True
