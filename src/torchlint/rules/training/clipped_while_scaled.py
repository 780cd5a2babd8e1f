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

from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.query.timeline import receiver
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL405", "clipped-before-unscale", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    for clip in timeline.calls(*training.CLIPS):
        scaling = timeline.previous(timeline.calls(".scale"), clip)
        step = timeline.next(timeline.possible_steps, clip)
        if not scaling or not step or not step.call.positional:
            continue
        scaler, anchor = receiver(scaling), clip.place.beside(scaling.place, step.place)
        if (
            anchor.is_checked
            and receiver(step) is scaler
            and not _is_disabled(scaler)
            and timeline.next(timeline.backwards, scaling, clip)
            and not timeline.next(timeline.calls(".unscale_", ".get_scale"), scaling, clip)
            and not timeline.is_handed_over([scaler], scaling, clip)
            and context.runs.can_happen(scaling.place, given=[clip, step])
        ):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} clips gradients that are still multiplied by the loss "
                "scale, so the step gets far smaller ones than intended; call the scaler's "
                "unscale_(optimizer) first",
                [(scaling.place, "scaled here"), (step.place, "unscaled only here")],
            )


def _is_disabled(scaler: Value) -> bool:
    enabled = type(scaler) is Unknown and scaler.call and scaler.call.keywords.get("enabled")
    return type(enabled) is Const and not enabled.value
