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

from torchlint.analysis.model.events import Event, Iteration, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, Const, Instance, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of, origin
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.timeline import Timeline
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.loaders import loaders_behind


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


def repeated_shuffles(timeline: Timeline) -> Iterator[tuple[Place, Place]]:
    """Where an epoch trains on the last one's order again, and where the sampler is made."""
    if not timeline.calls(training.DISTRIBUTED_SAMPLER):
        return
    stores = [store for store in timeline.journal.all(Store) if store.name == "epoch"]
    settings: list[tuple[Value, Event]] = [(s.owner, s) for s in stores if origin(s.owner)]
    settings += [(receiver(call), call) for call in timeline.calls(".set_epoch")]
    # A method of the project's own is followed, and shows whether it passes the epoch on.
    told = {
        subject
        for subject, event in settings
        if type(subject) is not Instance or not event.place.is_followed
    }
    if any(origin(subject) != training.DISTRIBUTED_SAMPLER for subject in told):
        return
    for iteration in timeline.journal.all(Iteration):
        is_first = timeline.iterations_of_loop(iteration)[0] is iteration
        if not iteration.source or not is_first or not _feeds_training(timeline, iteration):
            continue
        for loader in loaders_behind(iteration.source):
            for sampler, made in _shuffling_samplers(loader):
                again = sampler not in told and _next_epoch(timeline, iteration, loader, made)
                if again and not timeline.is_handed_over([loader, sampler], None, again[1]):
                    yield again[0], made


def _feeds_training(timeline: Timeline, batch: Iteration) -> bool:
    """Whether an iteration runs a backward, or yields its batch to code that goes on to one."""
    function = batch.place.function
    if function and function.node.is_generator:
        return timeline.next(timeline.backwards, batch) is not None
    return bool(timeline.within(timeline.backwards, batch))


def _next_epoch(
    timeline: Timeline, batch: Iteration, loader: Value, made: Place
) -> tuple[Place, Event] | None:
    """The line of a loop that goes over a loader once more, and the moment when it is sure to."""
    for epoch in reversed(timeline.iterations(batch)):
        anchor = anchor_of(batch.place, epoch.place)
        later = timeline.next(timeline.iterations_of_loop(epoch), batch)
        if not later or made.time > epoch.time or not anchor:
            continue
        for iteration in timeline.within(timeline.journal.all(Iteration), later):
            if iteration.source and timeline.repeating(batch, iteration):
                if loader in loaders_behind(iteration.source):
                    return anchor, iteration
        # Once the budget is spent, the function that has the loop is not followed again.
        for call in timeline.handovers(loader, later, None):
            if call.place.node is anchor.node:
                return anchor, call
    return None


def _shuffling_samplers(loader: Unknown) -> Iterator[tuple[Value, Place]]:
    """A loader's DistributedSamplers that shuffle, each with the place where it is made."""
    given = (loader.call and loader.call.get(3, "sampler")) or NONE
    batchers = alternatives((loader.call and loader.call.get(4, "batch_sampler")) or NONE)
    samplers = alternatives(given)
    for batcher in batchers:
        if type(batcher) is Unknown and batcher.call and batcher.origin == training.BATCH_SAMPLER:
            samplers += alternatives(batcher.call.get(0, "sampler") or NONE)
    for sampler in samplers:
        call = sampler.call if type(sampler) is Unknown else None
        if call and origin(sampler) == training.DISTRIBUTED_SAMPLER and not call.more_keywords:
            shuffle = call.get(3, "shuffle")
            if shuffle is None or (type(shuffle) is Const and shuffle.value):
                yield sampler, call.place
