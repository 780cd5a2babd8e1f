"""Gradients are clipped while a GradScaler still has them scaled.

The scaler multiplies the loss by 65,536 at first, so nearly every gradient exceeds the limit.
`scaler.step` then divides the clipped gradients by the same factor, and little is left of them.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
scaler.scale(model(torch.randn(2, 4)).mean()).backward()
nn.utils.clip_grad_norm_(model.parameters(), 100.0)
scaler.step(optimizer)
scaler.update()
assert model.bias.grad == 1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
scaler.scale(model(torch.randn(2, 4)).mean()).backward()
scaler.unscale_(optimizer)
nn.utils.clip_grad_norm_(model.parameters(), 100.0)
scaler.step(optimizer)
scaler.update()
assert model.bias.grad == 1
```

## Fix safety

There is no fix: `unscale_` may be called only once a step, which matters when gradients accumulate.

## Known misses

- Loops that unscale one optimizer and clip the parameters of another.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Event, Invocation
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.timeline import Timeline
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.project.index.surroundings import Surroundings
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.scalers import may_scale


@rule("TL405", "clipped-before-unscale", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for scaling, clip, step in scaled_clips(context.timeline, context.surroundings):
        anchor = anchor_of(clip.place, step.place)
        if anchor:
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} clips gradients that are still multiplied by the loss "
                "scale, so the step gets far smaller ones than intended; call the scaler's "
                "unscale_(optimizer) first",
                [
                    (scaling.place if scaling else None, "scaled here"),
                    (step.place, "unscaled only here"),
                ],
            )


def scaled_clips(
    timeline: Timeline, around: Surroundings
) -> Iterator[tuple[Invocation | None, Invocation, Invocation]]:
    """Each scaling, clip and step with no unscaling in between. The first may be out of sight."""
    logic = timeline.logic
    for clip in timeline.calls(*training.CLIPS):
        for step in timeline.firsts(timeline.possible_steps, clip):
            scaler = receiver(step)
            scaling = timeline.previous(timeline.calls_on(scaler, ".scale"), clip)
            if (
                not step.call.values()
                or not may_scale(scaler)
                or timeline.next(timeline.calls(".unscale_", ".get_scale"), scaling, clip)
            ):
                continue
            if scaling is None:
                is_scaled = _is_scaled_by_callers(timeline, around, clip, step)
            else:
                is_scaled = (
                    timeline.next(timeline.backwards, scaling, clip) is not None
                    and not timeline.is_handed_over([scaler], scaling, clip)
                    and logic.can_happen(logic.both(clip.guard, step.guard), scaling.guard)
                )
            if is_scaled:
                yield scaling, clip, step


def _is_scaled_by_callers(
    timeline: Timeline, around: Surroundings, clip: Invocation, step: Invocation
) -> bool:
    """Whether a function only makes the update, and neither it nor a caller unscales."""
    scaler, start = receiver(step), clip.place.stack()[0]
    entry = start.node
    if (
        type(entry) is not nodes.Function
        or timeline.previous(timeline.backwards, clip)
        or not timeline.next(timeline.calls_on(scaler, ".update"), step)
        or timeline.is_handed_over([scaler], Event(start, start.guard, start.time), clip)
        or not timeline.logic.can_happen(clip.guard, step.guard)
    ):
        return False
    callers = {*around.files_with_attribute(entry.name, "call"), *around.users(entry.name)}
    scalers = set(around.files_with_attribute("scale", "call"))
    unscalers = around.files_with_attribute("unscale_", "call")
    return not scalers.isdisjoint(callers) and {around.path, *callers}.isdisjoint(unscalers)
