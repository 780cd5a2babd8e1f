"""DistributedDataParallel trains on a loader that gives every process all the data.

The wrapper averages gradients but does not split the data. Without a `DistributedSampler` each
process runs the whole epoch, and with equal seeds all compute the same gradients.

## Example

```python
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
data = TensorDataset(torch.ones(8, 4))
loader = DataLoader(data)
for (batch,) in loader:
    model(batch).mean().backward()
assert len(loader) == len(data) // 2  # the share of one of two processes
```

## Use instead

```python
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
data = TensorDataset(torch.ones(8, 4))
loader = DataLoader(data, sampler=DistributedSampler(data, num_replicas=2, rank=0))
for (batch,) in loader:
    model(batch).mean().backward()
assert len(loader) == len(data) // 2  # the share of one of two processes
```

## Fix safety

There is no fix: a sampler replaces `shuffle`, needs `set_epoch`, and shortens each epoch.

## Known misses

- Datasets that may shard themselves: all but torchvision's, and a `TensorDataset` of whole tensors.
- Datasets whose path is an f-string of run-time values, which may name one process's share.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import NONE, Instance, Tensor, Unknown, Value
from torchlint.analysis.query.queries import alternatives
from torchlint.knowledge import training, wrappers
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.loaders import loaders_behind


@rule("TL416", "unsharded-loader", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    if not timeline.calls(wrappers.DISTRIBUTED):
        return
    for call in context.events(Invocation):
        model = call.callee
        if type(model) is not Instance or model.layer != wrappers.DISTRIBUTED:
            continue
        iteration = timeline.iteration(call)
        if (
            not iteration
            or not iteration.source
            or not timeline.within(timeline.backwards, iteration)
        ):
            continue
        loaders = [loader.call for loader in loaders_behind(iteration.source) if loader.call]
        if loaders and all(map(_yields_everything, loaders)):
            made = loaders[0].place
            if made.in_project:
                yield Finding(
                    made.node,
                    "this loader has no sampler, so every process of the DistributedDataParallel "
                    f"on {context.line(model.made)} trains on all the data; pass "
                    "sampler=DistributedSampler(dataset)",
                    [(call.place, "trained here")],
                )


def _yields_everything(loader: Call) -> bool:
    samplers = (loader.get(3, "sampler"), loader.get(4, "batch_sampler"))
    if loader.more_keywords or loader.unplaced or any(s not in (None, NONE) for s in samplers):
        return False
    return all(map(_is_whole, alternatives(loader.get(0, "dataset") or NONE)))


def _is_whole(dataset: Value) -> bool:
    if type(dataset) is not Unknown or not dataset.call:
        return False
    if dataset.origin == training.TENSOR_DATASET:
        return all(
            type(part) is Tensor and not part.is_view and "rand" not in part.storage.made_by
            for part in dataset.call.values()
        )
    # A path that is put together at run time may name this process's share.
    is_computed = any(
        type(given) is Unknown and given.kind == "text" and not given.default
        for given in dataset.call.values()
    )
    return dataset.origin.startswith("torchvision.datasets.") and not is_computed
