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

- Optimizers that are made out of sight, or handed to code that is out of sight.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from torchlint.analysis.model.events import (
    Event,
    Invocation,
    Turn,
    Write,
)
from torchlint.analysis.model.values import (
    External,
    Optimizer,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.timeline import (
    Step,
    identity,
    modules_of,
    receiver,
)
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL402", "gradients-never-zeroed", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    by_optimizer: dict[Optimizer, list[Step]] = defaultdict(list)
    for step in timeline.steps:
        if type(step.optimizer) is Optimizer:
            by_optimizer[step.optimizer].append(step)
    for optimizer, steps in by_optimizer.items():
        for first, second, turn in _successive(context, steps):
            backwards = timeline.between(timeline.backwards, first, second)
            if not turn or not backwards or _may_be_zeroed(context, optimizer, first, second):
                continue
            anchor = second.place.beside(turn.place)
            both = context.logic.both(first.guard, second.guard)
            if anchor.is_checked and context.logic.can_happen(both, backwards[0].guard):
                yield Finding(
                    anchor.node,
                    f"nothing zeroes the gradients between one {context.quote(second.place)} and "
                    "the next, so each step applies the sum of all earlier gradients; call "
                    "zero_grad() in the loop",
                    [(backwards[0].place, "this adds to the old gradients")],
                )
                break  # the loops around this one have the same fault


def _successive(context: Context, steps: list[Step]) -> Iterator[tuple[Event, Step, Turn | None]]:
    """Each step, with the event since which its gradients have added up."""
    timeline = context.timeline
    for first, second in pairwise(steps):
        yield first, second, timeline.repeating(first, second)
    # A step in every n-th turn is met once, in the turn that stands for all later ones.
    turn = timeline.turn(steps[0])
    if len(steps) == 1 and turn and not timeline.zeroings and not timeline.gradient_stores:
        start = next(other for other in context.events(Turn) if other.place is turn.place)
        is_later = start is not turn and not timeline.is_handed_over(
            [steps[0].optimizer], None, None
        )
        if is_later and not timeline.between(timeline.unseen, steps[0], None):
            yield start, steps[0], turn


def _may_be_zeroed(context: Context, optimizer: Optimizer, first: Event, second: Step) -> bool:
    timeline, modules = context.timeline, modules_of(optimizer)
    made_by = [call.callee for call in context.events(Invocation) if call.place is optimizer.made]
    zeroed = [receiver(call) for call in timeline.between(timeline.zeroings, first, second)]
    writes = timeline.between(context.events(Write), first, second)
    return bool(
        not any(type(callee) is External for callee in made_by)  # its own `step` may do it
        or not all(_is_apart(other, optimizer) for other in zeroed)
        or timeline.between(timeline.gradient_stores, first, second)
        or any(write.operation in ("zero_", "fill_") for write in writes)
        or timeline.is_handed_over([optimizer], None, second)
        or timeline.is_handed_over([*modules, *(t for _, t in optimizer.parameters)], first, second)
    )


def _is_apart(other: Value, optimizer: Optimizer) -> bool:
    """Whether it is an optimizer of other networks."""
    ours, theirs = (
        {identity(holder) for module in modules_of(each) for holder in queries.holders(module)}
        for each in (optimizer, other)
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)
