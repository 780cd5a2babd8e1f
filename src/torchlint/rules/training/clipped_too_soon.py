"""Gradients are clipped before the backward, or after the step.

Clipping changes the gradients that exist at that moment. Anywhere but between the backward and the
step it has no effect on training.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
optimizer.zero_grad()
nn.utils.clip_grad_norm_(model.parameters(), 0.5)
model(torch.randn(2, 4)).sum().backward()
optimizer.step()
assert model.bias.grad <= 0.5
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
optimizer.zero_grad()
model(torch.randn(2, 4)).sum().backward()
nn.utils.clip_grad_norm_(model.parameters(), 0.5)
optimizer.step()
assert model.bias.grad <= 0.5
```

## Fix safety

There is no fix. Move the call between the backward and the step.

## Known misses

- Calls whose result is used, since they may only be there to measure the norm.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, Discarded, Invocation
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.timeline import OptimizerStep
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL404", "clipped-outside-step", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    clips = timeline.calls(*training.CLIPS, *training.CLIP_METHODS)
    discarded = {event.place.node for event in context.events(Discarded)} if clips else set()
    for clip in clips:
        found = _pass_after(context, clip) or _last_pass_before(context, clip)
        if not found:
            continue
        backward, step = found
        anchor = anchor_of(clip.place, backward.place, step.place)
        if (
            anchor
            and clip.place.node in discarded
            and not timeline.next(clips, backward, step)
            and not _has_fresh_gradients(context, clip)
            and context.runs.can_happen(step, given=[clip, backward])
        ):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} does not run between the backward on "
                f"{context.line(backward.place)} and the step on {context.line(step.place)}, so "
                "the step uses unclipped gradients; move it there",
                [(backward.place, "computed here"), (step.place, "used here")],
            )


def _pass_after(context: Context, clip: Invocation) -> tuple[Backward, OptimizerStep] | None:
    timeline = context.timeline
    backward = timeline.next(timeline.backwards, clip)
    step = backward and timeline.next(timeline.steps, backward)
    if not backward or not step or timeline.next(timeline.possible_steps, clip, backward):
        return None
    return None if timeline.is_handed_over([step.optimizer], clip, backward) else (backward, step)


def _last_pass_before(context: Context, clip: Invocation) -> tuple[Backward, OptimizerStep] | None:
    """The backward and step before a clip, in a function whose loop is out of sight."""
    timeline = context.timeline
    step = timeline.previous(timeline.steps, clip)
    backward = step and timeline.previous(timeline.backwards, step)
    if not step or not backward or timeline.next(timeline.possible_steps, clip):
        return None
    is_together = clip.place.beside(backward.place, step.place) is clip.place
    return (backward, step) if is_together and not timeline.next(timeline.unseen, clip) else None


def _has_fresh_gradients(context: Context, clip: Invocation) -> bool:
    timeline, runs = context.timeline, context.runs
    backward = timeline.previous(timeline.backwards, clip)
    if backward is None:
        return False
    used = runs.any_of(timeline.between(timeline.steps, backward, clip))
    return not runs.must_happen(used, given=[backward, clip])
