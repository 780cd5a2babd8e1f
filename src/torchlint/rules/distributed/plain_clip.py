"""Gradients are clipped by a shard's norm, since the plain function knows nothing of FSDP.

Under `FullyShardedDataParallel` each rank holds a part of the gradients. Each then finds a norm
that is too small, and scales its part by a different factor. `NO_SHARD` and `fully_shard` are not
affected.

## Example

```python
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel

dist.init_process_group("gloo")
model = FullyShardedDataParallel(nn.Linear(4, 1, bias=False), device_id=torch.device("cpu"))
model(torch.ones(1, 4)).sum().backward()
norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
assert torch.isclose(norm, torch.tensor(2.0))
```

## Use instead

```python
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel

dist.init_process_group("gloo")
model = FullyShardedDataParallel(nn.Linear(4, 1, bias=False), device_id=torch.device("cpu"))
model(torch.ones(1, 4)).sum().backward()
norm = model.clip_grad_norm_(1.0)
assert torch.isclose(norm, torch.tensor(2.0))
```

## Fix safety

There is no fix. The method is a collective, so every rank must call it.

## Known misses

- Programs that call the wrapper's own method somewhere too.
- FSDP that a framework sets up from its launch configuration.
"""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin
from torchlint.analysis.query import callees, queries
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.shards import is_parameter_of
from torchlint.rules.rule import rule

_PLAIN_CLIPS = ("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad.clip_grad_norm_")


@rule("TL610", "plain-clip-under-sharding", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for clip, sharded in plain_clips(context.journal):
        if anchor := clip.nearest_in_project():
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} clips by the norm of one rank's shard of the FSDP model "
                f"({context.line(sharded)}), so each rank will silently scale by a different "
                "factor; call the wrapper's own `.clip_grad_norm_(max_norm)`",
                [(clip, "clipped here"), (sharded, "sharded here")],
            )


def plain_clips(journal: Journal) -> Iterator[tuple[Place, Place]]:
    """The plain clips of sharded gradients, unless the wrapper's own method is called too."""
    wrappings = [found for found in journal.all(Wrapping) if found.shards_gradients]
    clips = callees.calls(journal, "clip_grad_norm_") if wrappings else []
    if any(type(event.callee) is Builtin for event in clips):
        return
    for wrapping in wrappings:
        for event in clips:
            given = event.call.get(0, "parameters")
            if callees.library_name(event) in _PLAIN_CLIPS and given:
                if any(is_parameter_of(tensor, wrapping) for tensor in queries.tensors(given)):
                    if event.time > wrapping.time and journal.logic.can_happen(
                        wrapping.guard, event.guard
                    ):
                        yield event.place, wrapping.place
