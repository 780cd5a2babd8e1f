"""A result of `inference_mode` is saved for backward, or changed in place, outside that mode.

Unlike a result of `no_grad`, it has no version counter. A trainable layer cannot take it as input,
and most losses cannot take it as target. The usual case is a teacher or a frozen encoder.

## Error

```text
Inference tensors cannot be saved for backward
```

## Example

```python
teacher, head = nn.Linear(4, 4), nn.Linear(4, 1)
with torch.inference_mode():
    features = teacher(torch.ones(2, 4))
head(features).sum().backward()
```

## Use instead

```python
teacher, head = nn.Linear(4, 4), nn.Linear(4, 1)
with torch.no_grad():
    features = teacher(torch.ones(2, 4))
head(features).sum().backward()
```

## Fix safety

There is no fix. Use `no_grad`, or `clone()` the result outside inference mode.

## Known misses

- Results that pass through `.to()` or the like, which may copy them.
- Uses under autocast, which saves a copy.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, InferenceUse, Journal
from torchlint.analysis.model.places import Place
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = ("Inference tensors cannot be saved", "Inplace update to inference tensor")


def misused(journal: Journal) -> Iterator[tuple[Place, Place, InferenceUse]]:
    """The use as the project sees it, and the inference mode."""
    logic = journal.logic
    for use in journal.all(InferenceUse):
        mode = use.storage.inference
        place = mode and use.place.beside(mode)
        if not mode or not place or not place.in_project:
            continue
        # A caller out of sight may be in inference mode too, unless it trains.
        backwards = journal.around(Backward, use.time)
        is_trained = any(logic.overlap(backward.guard, use.guard) for backward in backwards)
        if (place.in_script or is_trained) and logic.can_happen(place.guard, use.guard):
            yield place, mode, use


@rule("TL109", "inference-tensor-in-training", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for place, mode, use in misused(context.journal):
        action = "writes in place to" if use.is_write else "saves for backward"
        yield Finding(
            place.node,
            f"{context.quote(place)} {action} a tensor that was made in inference mode "
            f"({context.line(mode)}), so it {context.raises(use, place)}; use torch.no_grad() "
            "there, or clone() the tensor afterwards",
            [(mode, "inference mode"), (use.storage.place, "made here"), (use.place, "used here")],
        )
