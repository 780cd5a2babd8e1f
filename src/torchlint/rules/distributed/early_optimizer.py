"""An optimizer is made before FSDP replaces the model's parameters, so nothing is trained.

`FullyShardedDataParallel` and `fully_shard` put shards in the place of the parameters. The
optimizer keeps the old ones, which get no gradient. Nothing is raised. `use_orig_params=True` keeps
the parameters.

## Example

```python
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel

dist.init_process_group("gloo")
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model = FullyShardedDataParallel(model, device_id=torch.device("cpu"))
before = model(torch.ones(2, 4)).sum()
before.backward()
optimizer.step()
assert model(torch.ones(2, 4)).sum() < before
```

## Use instead

```python
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel

dist.init_process_group("gloo")
model = nn.Linear(4, 1)
model = FullyShardedDataParallel(model, device_id=torch.device("cpu"))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
before = model(torch.ones(2, 4)).sum()
before.backward()
optimizer.step()
assert model(torch.ones(2, 4)).sum() < before
```

## Fix safety

There is no fix. Move the optimizer, and any scheduler of it, below the wrap.

## Known misses

- An optimizer that a library's factory makes.
- FSDP that a framework sets up from its launch configuration.
"""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Optimizer
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.shards import is_parameter_of
from torchlint.rules.rule import rule


@rule("TL609", "optimizer-before-sharding", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for made, sharded in stale_optimizers(context.journal):
        if made.in_project:
            yield Finding(
                made.node,
                f"{context.quote(made)} takes the parameters before FSDP ({context.line(sharded)}) "
                "replaces them, so the model will silently not be trained; make the optimizer "
                "after that",
                [(sharded, "sharded here")],
            )


def stale_optimizers(journal: Journal) -> Iterator[tuple[Place, Place]]:
    """The optimizers whose parameters a wrap then replaces, if none is made afterwards."""
    wrappings = [found for found in journal.all(Wrapping) if found.keeps_parameters is False]
    results = (event.place.result for event in (journal.all(Invocation) if wrappings else ()))
    made = dict.fromkeys(result for result in results if type(result) is Optimizer)
    for wrapping in wrappings:
        optimizers = [
            optimizer
            for optimizer in made
            if journal.logic.overlap(optimizer.made.guard, wrapping.guard)
            if any(is_parameter_of(tensor, wrapping) for _, tensor in optimizer.parameters)
        ]
        if all(optimizer.made.time < wrapping.time for optimizer in optimizers):
            for optimizer in optimizers:
                if journal.logic.can_happen(wrapping.guard, optimizer.made.guard):
                    yield optimizer.made.beside(wrapping.place), wrapping.place
