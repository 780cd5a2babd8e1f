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

from torchlint.analysis.model.events import (
    Backward,
    Invocation,
)
from torchlint.analysis.model.values import Const, Instance
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL422", "unscaled-accumulation", __doc__, default=False)
def check(context: Context) -> Iterator[Finding]:
    timeline, logic = context.timeline, context.logic
    for first, second in pairwise(timeline.backwards):
        turn = timeline.repeating(first, second)
        if not turn or not second.place.is_checked or not timeline.next(timeline.steps, second):
            continue
        resets = [*timeline.possible_steps, *timeline.zeroings]
        reset = logic.any_of(call.guard for call in resets if first.time < call.time < second.time)
        # A framework's own backward may divide the loss.
        is_plain = type(second.place.node) is nodes.Call and not second.place.node.arguments
        if (
            is_plain
            and second.roots
            and all(training.LOSS.fullmatch(root.operation) for _, root in second.roots)
            and logic.can_happen(logic.both(first.guard, second.guard), logic.negate(reset))
            and not _is_summed(context, second)
        ):
            yield Finding(
                second.place.node,
                f"{context.quote(second.place)} adds up the gradients of several batches, so the "
                "step is that many times larger; divide the loss by their number",
            )


def _is_summed(context: Context, backward: Backward) -> bool:
    """A loss that is a sum over its batch is meant to grow with the batch."""
    places = {root.place for _, root in backward.roots}
    for call in context.events(Invocation):
        if call.place in places:
            given = call.callee.arguments if type(call.callee) is Instance else call.call.keywords
            if type(reduction := given.get("reduction")) is Const and reduction.value == "sum":
                return True
    return False
