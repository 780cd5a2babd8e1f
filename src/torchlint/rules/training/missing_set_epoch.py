"""A shuffling DistributedSampler is used for several epochs without `set_epoch`.

The sampler seeds its shuffle with the epoch, which stays 0 until it is told otherwise. Every epoch
then gives each process the same samples in the same batches.

## Example

```python
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

model = nn.Linear(1, 1)
data = TensorDataset(torch.arange(64.0)[:, None])
sampler = DistributedSampler(data, num_replicas=2, rank=0)
loader = DataLoader(data, batch_size=32, sampler=sampler)
seen = []
for epoch in range(2):
    for (batch,) in loader:
        model(batch).mean().backward()
        seen.append(batch)
assert not torch.equal(seen[0], seen[1])
```

## Use instead

```python
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

model = nn.Linear(1, 1)
data = TensorDataset(torch.arange(64.0)[:, None])
sampler = DistributedSampler(data, num_replicas=2, rank=0)
loader = DataLoader(data, batch_size=32, sampler=sampler)
seen = []
for epoch in range(2):
    sampler.set_epoch(epoch)
    for (batch,) in loader:
        model(batch).mean().backward()
        seen.append(batch)
assert not torch.equal(seen[0], seen[1])
```

## Fix safety

There is no fix: the sampler and the epoch are often not in scope together.

## Known misses

- Programs that call `set_epoch` on something unknown.
- Loaders that are made out of sight, and loops whose backward is.
"""

from collections.abc import Iterator

from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.loaders import repeated_shuffles


@rule("TL417", "sampler-without-set-epoch", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for anchor, made in repeated_shuffles(context.timeline):
        node = anchor.node
        yield Finding(
            getattr(node, "iterable", None) or getattr(node, "test", node),
            f"nothing calls set_epoch on the sampler of {context.line(made)}, so every epoch "
            "gets the same batches in the same order; call sampler.set_epoch(epoch) before each",
            [(made, "it shuffles by the epoch")],
        )
