"""The checkpointed branch calls a layer without a tensor that the plain branch passes.

The model then computes something else whenever checkpointing is on, such as attention without its
mask. torch raises nothing.

## Example

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Use instead

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, mask, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Fix safety

There is no fix: where the argument goes depends on the layer's signature and on the mode.

## Known misses

- Arguments that are not known to be tensors. Flags and caches are often left out on purpose.
"""

from collections.abc import Iterator

from torchlint.analysis.query.plain_branches import dropped_arguments
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL211", "argument-dropped-under-checkpoint", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.checked():
        for plain, name in dropped_arguments(context.journal, segment):
            yield Finding(
                segment.place.node,
                f"the plain call on {context.line(plain.place)} passes `{name}` and this "
                "checkpointed one does not, so the model silently computes something else with "
                "checkpointing on; pass it here too",
                [(plain.place, "the plain call")],
            )
