"""A trainable layer gets no gradient, so DistributedDataParallel waits for it in vain.

The wrapper averages gradients once all of them have arrived. If forward never calls a layer, drops
its result, or returns it to a loss that leaves it out, the next step raises. Remove the layer,
freeze it before the wrap, or pass `find_unused_parameters=True`, which costs time in every step.

accelerate's `prepare` and Lightning 2's `strategy="ddp"` make such a wrapper too.

## Error

```text
Expected to have finished reduction in the prior iteration
```

## Example

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.pooler = nn.Linear(4, 4)

    def forward(self, x):
        return self.body(x)


model = DistributedDataParallel(Net())
for _ in range(2):
    model(torch.randn(2, 4)).sum().backward()
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.pooler = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        return self.body(x)


model = DistributedDataParallel(Net())
for _ in range(2):
    model(torch.randn(2, 4)).sum().backward()
```

## Fix safety

There is no fix. Whether the layer should go, be frozen or be used is for its author to say.

## Known misses

- A layer that some branch of forward uses, even if the settings never take that branch.
- Models that code out of sight builds, extends, freezes or runs, and those whose forward goes over
  its children or parameters.
- A wrap and a backward that no one file leads to.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.query.unused_parameters import Unused, unused_parameters
from torchlint.ir import nodes
from torchlint.knowledge.distributed import UNFINISHED_REDUCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_SEARCH = {
    "": "pass find_unused_parameters=True",
    "accelerate": "pass DistributedDataParallelKwargs(find_unused_parameters=True)",
    "lightning": 'use strategy="ddp_find_unused_parameters_true"',
}
_LIGHTNING_SEARCHED_BEFORE = (2, 0)


@rule("TL601", "unused-parameters", __doc__, errors=(UNFINISHED_REDUCTION,))
def check(context: Context) -> Iterator[Finding]:
    found: dict[nodes.Node, dict[str, Unused]] = defaultdict(dict)
    for unused in unused_parameters(context.journal):
        # A model's own file may serve other programs, which the report would not concern.
        is_own = unused.made.module is unused.wrapped_at.module
        anchor = (unused.made if is_own else unused.wrapped_at).nearest_checked()
        if anchor and not (unused.framework == "lightning" and _may_be_harmless(context, unused)):
            found[anchor.node].setdefault(unused.path, unused)
    for node, parts in found.items():
        first, *others = parts.values()
        names = ", ".join(f"`{path}`" for path in parts)
        cause = (
            f"the result of {context.quote(first.dropped_at)} does not reach the loss"
            if first.dropped_at
            else f"forward never uses {'them' if others else 'it'}"
        )
        yield Finding(
            node,
            f"{names} will get no gradient, since {cause}, so DistributedDataParallel "
            f"({context.line(first.wrapped_at)}) will raise in the second step; remove or freeze "
            f"{'them' if others else 'it'}, or {_SEARCH[first.framework]}",
            [
                *((unused.made, "made here") for unused in parts.values()),
                (first.dropped_at, "its result is dropped"),
                (first.wrapped_at, "wrapped here"),
            ],
        )


def _may_be_harmless(context: Context, unused: Unused) -> bool:
    """An older Lightning searches by default, and the script that fits the model may freeze it."""
    around = context.surroundings
    releases = context.environment.releases
    is_recent = releases("pytorch-lightning").surely_from(_LIGHTNING_SEARCHED_BEFORE) or (
        around.files_using("lightning.*", kinds=("call",))
        and releases("lightning").may_be_from(_LIGHTNING_SEARCHED_BEFORE)
    )
    readers = around.files_with_attribute(unused.path.rpartition(".")[2], "read", "call")
    return not is_recent or bool(readers and not unused.dropped_at) or len(readers) > 1
