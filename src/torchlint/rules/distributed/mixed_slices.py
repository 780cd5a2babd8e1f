"""A hand-written gather picks its rank's gradient before it sums over the ranks.

Each rank then adds up slices that belong to different ranks, and the gradient is silently wrong.
Sum the whole gradient first, and then pick the slice.

## Example

```python
import torch.distributed as dist

dist.init_process_group("gloo")


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, local):
        parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, local)
        return torch.stack(parts)

    @staticmethod
    def backward(ctx, incoming):
        own = incoming[dist.get_rank()].clone()
        dist.all_reduce(own)
        return own


local = torch.ones(1, requires_grad=True)
Gather.apply(local)[0].sum().backward()
assert local.grad == (2 if dist.get_rank() == 0 else 0)
```

## Use instead

```python
import torch.distributed as dist

dist.init_process_group("gloo")


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, local):
        parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, local)
        return torch.stack(parts)

    @staticmethod
    def backward(ctx, incoming):
        total = incoming.clone()
        dist.all_reduce(total)
        return total[dist.get_rank()]


local = torch.ones(1, requires_grad=True)
Gather.apply(local)[0].sum().backward()
assert local.grad == (2 if dist.get_rank() == 0 else 0)
```

## Fix safety

There is no fix.

## Known misses

- A backward with a loop, or one that slices by other means than an index.
"""

from collections.abc import Iterator

from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.gathers import slices_reduced
from torchlint.rules.rule import rule


@rule("TL608", "slice-before-reduction", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for reduction, part in slices_reduced(context.journal):
        yield Finding(
            reduction.node,
            f"{context.quote(part)} is a different slice on each rank, so summing it over the "
            "ranks will silently give a wrong gradient; all_reduce the whole gradient, and then "
            "slice it",
            [(part, "sliced here")],
        )
