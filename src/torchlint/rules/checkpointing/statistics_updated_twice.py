"""A checkpointed function contains BatchNorm, whose running statistics it updates twice a step.

The effective momentum roughly doubles, and the gradients are right. Many models accept this as the
price of saving memory, so the rule is off by default, and leaves out a checkpoint that only an
option turns on.

## Example

```python
norm, x = nn.BatchNorm1d(4), torch.randn(8, 4, requires_grad=True)
checkpoint(norm, x, use_reentrant=True).sum().backward()
assert norm.num_batches_tracked == 1
```

## Use instead

```python
norm, x = nn.BatchNorm1d(4), torch.randn(8, 4, requires_grad=True)
norm(x).sum().backward()
assert norm.num_batches_tracked == 1
```

## Fix safety

There is no fix. Keep BatchNorm out of the segment, or lower its momentum.

## Known misses

- Calls of `F.batch_norm`.
"""

from collections.abc import Iterator

from torchlint.rules.checkpointing.recomputation import Recomputation
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL218", "batch-norm-in-checkpoint", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for segment in filter(context.runs.is_usual, context.segments.of_project()):
        for update in Recomputation(context.graph, segment).effects("statistics"):
            yield Finding(
                segment.place.node,
                f"the checkpointed function runs BatchNorm ({context.line(update.place)}), so its "
                "running statistics will be updated twice in each step; keep it outside the "
                "checkpoint, or lower its momentum",
                [(update.place, "BatchNorm")],
            )
