"""A GradScaler steps again without an `update()` since its last step.

`update()` ends an iteration: it adjusts the scale, and lets each optimizer be unscaled and stepped
once more. A disabled scaler checks nothing, so the error can wait for the first run on a GPU.

## Error

```text
step() has already been called since the last update()
```

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).mean()).backward()
    scaler.step(optimizer)
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).mean()).backward()
    scaler.step(optimizer)
    scaler.update()
```

## Fix safety

There is no fix: with several optimizers, `update()` belongs after the last one's step.

## Known misses

- An `update()` that runs only under a condition, and a step in every n-th iteration.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of, varies_with
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.timeline import Timeline
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.scalers import may_scale

_ERRORS = (
    r"(step|unscale_)\(\) has already been called .*since the last update\(\)",
    r"unscale_\(\) is being called after step\(\)",
)


@rule("TL424", "scaler-never-updated", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for earlier, call in repeats_without_update(context.timeline):
        anchor = anchor_of(call.place, earlier.place)
        if anchor:
            yield Finding(
                anchor.node,
                f"{context.quote(call.place)} will raise the second time, since the scaler is not "
                "updated in between; call its update() after each step",
                [(earlier.place, "the call before")],
            )


def repeats_without_update(timeline: Timeline) -> Iterator[tuple[Invocation, Invocation]]:
    """Two calls of `step`, or of `unscale_`, for one optimizer with no `update` between them."""
    for name in (".unscale_", ".step"):
        latest: dict[tuple[Value, Value], Invocation] = {}
        for call in timeline.calls(name):
            scaler, given = receiver(call), call.call.get(0, "optimizer")
            if not given or not may_scale(scaler) or not timeline.calls_on(scaler, ".scale"):
                continue
            for optimizer in alternatives(given):
                earlier, latest[scaler, optimizer] = latest.get((scaler, optimizer)), call
                if earlier and _is_stale(timeline, scaler, earlier, call):
                    iteration = timeline.repeating(earlier, call)
                    if not (iteration and varies_with(optimizer, iteration)):
                        yield earlier, call


def _is_stale(timeline: Timeline, scaler: Value, earlier: Invocation, call: Invocation) -> bool:
    logic, updates = timeline.logic, timeline.calls_on(scaler, ".update")
    return (
        logic.can_happen(call.guard, earlier.guard)
        and timeline.next(timeline.backwards, earlier, call) is not None
        and not timeline.next(updates, earlier, call)
        and not timeline.is_handed_over([scaler], earlier, call)
    )
