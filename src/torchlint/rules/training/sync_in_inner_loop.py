"""A loop inside a training step copies tensors to the host one at a time.

Each `item()`, `tolist()` or `cpu()` waits for the GPU to finish all its work. The rule is off by
default, because it cannot tell where a tensor lives or how long the loop is.

## Example

```python
model = nn.Linear(4, 1)
for batch in torch.randn(8, 16, 4):
    scores = model(batch)
    scores.mean().backward()
    positive = 0
    for score in scores:
        positive += score.item() > 0
```

## Use instead

```python
model = nn.Linear(4, 1)
for batch in torch.randn(8, 16, 4):
    scores = model(batch)
    scores.mean().backward()
    positive = (scores > 0).sum().item()
```

## Fix safety

There is no fix. Compute on the device, and copy the result once.

## Known misses

- Comprehensions, and the waits that `if tensor:` and `float(tensor)` cause.
"""

from collections.abc import Iterator

from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL420", "host-sync-in-inner-loop", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    steps = set(map(timeline.iteration, timeline.backwards))
    for event in timeline.operations(training.HOST_READS) if timeline.backwards else ():
        inner = timeline.iteration(event)
        if not inner or not event.grad or timeline.within(timeline.backwards, inner):
            continue
        step = next(
            (iteration for iteration in timeline.iterations(event) if iteration in steps), None
        )
        is_on_host = any(tensor.storage.made_by in ("cpu", "numpy") for tensor in event.operands)
        # A validation loop runs now and then, not in every step.
        if step and not is_on_host and not timeline.next(timeline.calls(".eval"), step, event):
            yield Finding(
                event.place.node,
                f"{context.quote(event.place)} waits for the device in every iteration of a loop "
                "inside the training step; compute on the device and copy the result once",
                [(event.place.beside(inner.place), "in this loop")],
            )
