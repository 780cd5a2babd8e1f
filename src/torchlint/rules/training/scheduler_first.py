"""A learning-rate scheduler is stepped before its optimizer has been.

A scheduler sets the first rate when it is made. Stepping it at the top of the loop, as was right
before torch 1.1, skips that rate and moves the whole schedule one step forward. torch warns of it.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
rates = []
for epoch in range(3):
    scheduler.step()
    optimizer.zero_grad()
    model(torch.randn(2, 4)).mean().backward()
    rates.append(optimizer.param_groups[0]["lr"])
    optimizer.step()
assert rates[0] == 0.1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
rates = []
for epoch in range(3):
    optimizer.zero_grad()
    model(torch.randn(2, 4)).mean().backward()
    rates.append(optimizer.param_groups[0]["lr"])
    optimizer.step()
    scheduler.step()
assert rates[0] == 0.1
```

## Fix safety

There is no fix: moving the call changes the schedule that the other settings were tuned with.

## Known misses

- Schedulers that are made out of sight, or are classes of the project.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Iteration
from torchlint.analysis.model.values import Unknown
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.timeline import OptimizerStep
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL406", "scheduler-before-optimizer", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline, runs = context.timeline, context.runs
    for call in timeline.calls(".step"):
        scheduler = receiver(call)
        if type(scheduler) is not Unknown or not training.SCHEDULER.fullmatch(scheduler.origin):
            continue
        given, iteration = (
            scheduler.call and scheduler.call.get(0, "optimizer"),
            timeline.iteration(call),
        )
        # `step(epoch)` sets the position instead of advancing it.
        if not given or not iteration or call.call.values():
            continue
        optimizers = alternatives(given)
        steps = [timeline.steps_by_optimizer.get(optimizer, []) for optimizer in optimizers]
        later = (timeline.next(timeline.within(its, iteration), call) for its in steps)
        step = next(filter(None, later), None)
        if (
            step
            and (anchor := anchor_of(call.place, step.place))
            and not any(timeline.previous(its, call) for its in steps)
            and not timeline.is_handed_over(optimizers, iteration, call)
            and not any(
                runs.must_happen(restored, given=[call])
                for restored in timeline.calls_on(scheduler, ".load_state_dict")
            )
            and _runs_in_every_iteration(context, call, iteration, step)
        ):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} runs before the optimizer's first step, so the first "
                "learning rate is skipped and the schedule is one step early; call it after "
                f"the step on {context.line(step.place)}",
                [(step.place, "the optimizer's step")],
            )


def _runs_in_every_iteration(
    context: Context, call: Invocation, iteration: Iteration, step: OptimizerStep
) -> bool:
    """A test of the epoch may be there to leave out the first."""
    calls = context.timeline.within(context.timeline.calls_on(receiver(call), ".step"), iteration)
    stepped = context.runs.any_of(other for other in calls if other.place.node is call.place.node)
    return context.runs.must_happen(stepped, given=[step])
