"""Gradients are zeroed between the backward that computes them and the step that needs them.

The optimizer skips every parameter without a gradient, so the model silently learns nothing. A
loop that zeroes in every turn and steps in every n-th learns from one batch in n.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
before = model.bias.item()
model(torch.randn(2, 4)).mean().backward()
optimizer.zero_grad()
optimizer.step()
assert model.bias.item() != before
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
before = model.bias.item()
model(torch.randn(2, 4)).mean().backward()
optimizer.step()
optimizer.zero_grad()
assert model.bias.item() != before
```

## Fix safety

There is no fix. Move `zero_grad()` before the backward or after the step.

## Known misses

- Zeroing that happens only in some runs, which is how a bad batch is skipped on purpose.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Optimizer, Value
from torchlint.analysis.query.chronology import identity, receiver
from torchlint.analysis.query.statements import is_periodic
from torchlint.analysis.query.timeline import modules_of
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL403", "gradients-zeroed-before-step", __doc__)
def check(context: Context) -> Iterator[Finding]:
    yield from _in_one_turn(context)
    yield from _while_accumulating(context)


def _in_one_turn(context: Context) -> Iterator[Finding]:
    timeline, runs = context.timeline, context.runs
    for step in timeline.steps:
        backward = None if step.has_closure else timeline.previous(timeline.backwards, step)
        if not backward or not set(timeline.turns(step)) <= set(timeline.turns(backward)):
            continue
        for zeroing in timeline.between(timeline.zeroings, backward, step):
            anchor = zeroing.place.beside(backward.place, step.place)
            if (
                anchor.is_checked
                and _clears(receiver(zeroing), step.optimizer)
                and runs.must_happen(zeroing, given=[backward, step])
                and not timeline.next(timeline.unseen, zeroing, step)
                and not timeline.next(timeline.gradient_stores, zeroing, step)
                and not timeline.next(timeline.steps_by_optimizer[step.optimizer], backward, step)
            ):
                yield Finding(
                    anchor.node,
                    f"{context.quote(anchor)} throws away the gradients of the backward on "
                    f"{context.line(backward.place)}, so the step on {context.line(step.place)} "
                    "learns nothing; zero them before the backward or after the step",
                    [(backward.place, "computed here"), (step.place, "needed here")],
                )


def _while_accumulating(context: Context) -> Iterator[Finding]:
    """Every turn zeroes and backpropagates, and only every n-th steps."""
    timeline, runs = context.timeline, context.runs
    for step in timeline.steps:
        turn, backward = timeline.turn(step), timeline.previous(timeline.backwards, step)
        if not turn or not backward or step.has_closure or timeline.turn(backward) is not turn:
            continue
        steps = timeline.within(timeline.possible_steps, turn)
        if len(timeline.within(timeline.backwards, turn)) > 1 or len(steps) > 1:
            continue
        for zeroing in timeline.between(timeline.zeroings, turn, backward):
            if (
                all(zeroing.place.shares_call_with(event.place) for event in (backward, step))
                and zeroing.place.is_checked
                and _clears(receiver(zeroing), step.optimizer)
                and runs.implies(backward, zeroing)
                and not runs.implies(backward, step)
                and not timeline.is_handed_over([step.optimizer], backward, step)
                and is_periodic(step.place, since=backward.place)
            ):
                yield Finding(
                    zeroing.place.node,
                    f"{context.quote(zeroing.place)} runs in every turn and the step on "
                    f"{context.line(step.place)} only in some, so the other batches' gradients "
                    "are thrown away; zero them after the step",
                    [(backward.place, "computed in every turn"), (step.place, "needed here")],
                )


def _clears(zeroed: Value, optimizer: Value) -> bool:
    if zeroed is optimizer:
        return True
    modules = modules_of(optimizer)
    return (
        type(optimizer) is Optimizer
        and len(modules) == len(optimizer.parameters)
        and {identity(module) for module in modules} == {identity(zeroed)}
    )
