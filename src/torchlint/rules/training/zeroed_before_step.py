"""Gradients are zeroed between the backward that computes them and the step that needs them.

The optimizer skips every parameter without a gradient, so the model silently learns nothing. A
loop that zeroes for every batch and steps for every n-th learns from one batch in n. So does one
that zeroes before the backward under accelerate's `accumulate`.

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

from torchlint.analysis.model.events import Backward, Invocation, Iteration
from torchlint.analysis.model.values import Optimizer, Unknown, Value, is_constant
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of, origin
from torchlint.analysis.query.queries import identity
from torchlint.analysis.query.statements import is_periodic
from torchlint.analysis.query.timeline import OptimizerStep, modules_of
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL403", "gradients-zeroed-before-step", __doc__)
def check(context: Context) -> Iterator[Finding]:
    yield from _in_one_iteration(context)
    yield from _while_accumulating(context)


def _in_one_iteration(context: Context) -> Iterator[Finding]:
    timeline, runs = context.timeline, context.runs
    for step in timeline.steps:
        backward = None if step.has_closure else timeline.previous(timeline.backwards, step)
        if not backward or not set(timeline.iterations(step)) <= set(timeline.iterations(backward)):
            continue
        for zeroing in timeline.between(timeline.zeroings, backward, step):
            anchor = anchor_of(zeroing.place, backward.place, step.place)
            if (
                anchor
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
    """Every iteration zeroes and backpropagates, and only every n-th steps."""
    timeline, runs = context.timeline, context.runs
    for step in timeline.steps:
        iteration, backward = timeline.iteration(step), timeline.previous(timeline.backwards, step)
        if (
            not iteration
            or not backward
            or step.has_closure
            or timeline.iteration(backward) is not iteration
        ):
            continue
        steps = timeline.within(timeline.possible_steps, iteration)
        if len(timeline.within(timeline.backwards, iteration)) > 1 or len(steps) > 1:
            continue
        for zeroing in timeline.between(timeline.zeroings, iteration, backward):
            anchor = anchor_of(zeroing.place, backward.place, step.place)
            if (
                anchor
                and _clears(receiver(zeroing), step.optimizer)
                and runs.implies(backward, zeroing)
                and not timeline.is_handed_over([step.optimizer], backward, step)
                and _steps_in_some_iterations(context, iteration, zeroing, backward, step)
            ):
                yield Finding(
                    anchor.node,
                    f"{context.quote(anchor)} runs before every backward, and the step "
                    f"on {context.line(step.place)} acts only in some iterations, so the other "
                    "batches' gradients are thrown away; zero them after the step",
                    [(backward.place, "computed in every iteration"), (step.place, "needed here")],
                )


def _steps_in_some_iterations(
    context: Context,
    iteration: Iteration,
    zeroing: Invocation,
    backward: Backward,
    step: OptimizerStep,
) -> bool:
    timeline = context.timeline
    # Under `accumulate`, `zero_grad` acts in the iteration that steps, before its backward.
    for block in timeline.each_between(timeline.calls(".accumulate"), iteration, zeroing):
        accelerator = receiver(block)
        made = accelerator.call if type(accelerator) is Unknown else None
        if made and origin(accelerator) in training.ACCELERATORS:
            count = made.keywords.get("gradient_accumulation_steps")
            return count is not None and not is_constant(count, 1)
    is_conditional = not context.runs.implies(backward, step)
    since = backward.place.beside(step.place)
    return is_conditional and is_periodic(step.place.beside(backward.place), since)


def _clears(zeroed: Value, optimizer: Value) -> bool:
    if zeroed is optimizer:
        return True
    modules = modules_of(optimizer)
    return (
        type(optimizer) is Optimizer
        and len(modules) == len(optimizer.parameters)
        and {identity(module) for module in modules} == {identity(zeroed)}
    )
