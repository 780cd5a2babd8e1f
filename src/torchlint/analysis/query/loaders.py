"""Data loaders and their samplers."""

from collections.abc import Iterator

from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, Const, Unknown, Value
from torchlint.analysis.query.queries import alternatives, contents, holders
from torchlint.analysis.query.timeline import origin
from torchlint.knowledge import training


def loaders_behind(value: Value) -> list[Unknown]:
    """The DataLoaders that a value is, or holds batches of."""
    return [
        holder
        for part in contents(value)
        for holder in holders(part)
        if type(holder) is Unknown and holder.origin == training.DATA_LOADER
    ]


def shuffling_samplers(loader: Unknown) -> Iterator[tuple[Value, Place]]:
    """A loader's DistributedSamplers that shuffle, each with the place where it is made."""
    given = loader.call and loader.call.get(3, "sampler")
    for sampler in alternatives(given or NONE):
        call = sampler.call if type(sampler) is Unknown else None
        if call and origin(sampler) == training.DISTRIBUTED_SAMPLER and not call.more_keywords:
            shuffle = call.get(3, "shuffle")
            if shuffle is None or (type(shuffle) is Const and shuffle.value):
                yield sampler, call.place
