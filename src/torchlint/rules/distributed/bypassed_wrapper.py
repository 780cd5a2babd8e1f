"""Training goes around the DistributedDataParallel wrapper, so gradients are never averaged.

Only a forward through the wrapper prepares the next backward to average. Through `.module`, the
name from before the wrap or `unwrap_model`, each rank trains on its own data alone. Nothing is
raised, and the ranks' weights drift apart.

The rule also reports `model.forward(x)` on a module that `fully_shard` has sharded. That skips the
hook which gathers its parameters, and raises "got mixed torch.Tensor and DTensor".

## Example

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.module(torch.randn(2, 4)).sum().backward()
optimizer.step()

first = model.module.weight.detach().clone()
dist.broadcast(first, src=0)
assert torch.equal(first, model.module.weight)
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).sum().backward()
optimizer.step()

first = model.module.weight.detach().clone()
dist.broadcast(first, src=0)
assert torch.equal(first, model.module.weight)
```

## Fix safety

There is no fix. If the call is of another method than forward, let forward call that method.

## Known misses

- A wrapper that some other step does call with grad on.
- A wrap and a backward that no one file leads to.
"""

from collections.abc import Iterator

from torchlint.analysis.query.bypasses import bypasses, skipped_gathers
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL603", "wrapper-bypassed", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for bypass in bypasses(context.journal):
        yield Finding(
            bypass.forward.node,
            f"{context.quote(bypass.forward)} trains the model without its DistributedDataParallel "
            f"wrapper ({context.line(bypass.wrapped_at)}), so gradients are never averaged and the "
            "ranks' weights will drift apart; call the wrapper, and let forward do this work",
            [(bypass.wrapped_at, "wrapped here"), (bypass.backward, "backward runs here")],
        )
    for call, sharded_at in skipped_gathers(context.journal):
        yield Finding(
            call.node,
            f"{context.quote(call)} skips the hook that gathers the parameters which `fully_shard` "
            f"has sharded ({context.line(sharded_at)}), so it raises where it uses one; call the "
            "module itself",
            [(sharded_at, "sharded here")],
        )
