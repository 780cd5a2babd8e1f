"""Data loaders and their samplers."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Event, Iteration, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, Const, Instance, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of, origin
from torchlint.analysis.query.queries import alternatives, contents, with_parents
from torchlint.analysis.query.timeline import Timeline
from torchlint.knowledge import training


def loaders_behind(value: Value) -> list[Unknown]:
    """The DataLoaders that a value is, or holds batches of."""
    return [
        parent
        for part in contents(value)
        for parent in with_parents(part)
        if type(parent) is Unknown and parent.origin == training.DATA_LOADER
    ]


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
        if (
            not iteration.source
            or not is_first
            or not timeline.within(timeline.backwards, iteration)
        ):
            continue
        for loader in loaders_behind(iteration.source):
            for sampler, made in _shuffling_samplers(loader):
                again = sampler not in told and _next_epoch(timeline, iteration, loader, made)
                if again and not timeline.is_handed_over([loader, sampler], None, again[1]):
                    yield again[0], made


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
