"""Attributes that are asked of a DataParallel or DistributedDataParallel which lacks them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Journal, Load
from torchlint.analysis.model.values import Unknown
from torchlint.analysis.query import queries
from torchlint.analysis.query.replication import is_wrapper
from torchlint.ir import nodes
from torchlint.knowledge import wrappers


@dataclass(frozen=True, slots=True)
class MissingAttribute:
    load: Load
    is_always_wrapped: bool  # no run has anything but the wrapper there


def missing_attributes(journal: Journal) -> Iterator[MissingAttribute]:
    sites: defaultdict[nodes.Node, list[Load]] = defaultdict(list)
    for load in journal.all(Load):
        if load.place.is_checked and type(load.place.node) is nodes.Attribute:
            sites[load.place.node].append(load)
    for loads in sites.values():
        missing = list(filter(_is_missing, loads))
        if first := next((load for load in missing if _raises(journal, load)), None):
            made = first.owner.made
            # A function may be given unwrapped models too.
            is_own = first.place.shares_call_with(made) and made.guard == made.frame.scope.born
            yield MissingAttribute(first, is_own and missing == loads)


def _is_missing(load: Load) -> bool:
    own = wrappers.ATTRIBUTES.get(load.owner.layer)
    if own is None or load.owner.cls or load.store or type(load.value) is not Unknown:
        return False
    return load.name not in own and not load.name.startswith("_")


def _raises(journal: Journal, load: Load) -> bool:
    # Two wrappers around one model come from flags that no real run combines.
    holder = queries.holder_of(load.owner)
    if load.is_caught or (holder and is_wrapper(holder)):
        return False
    return journal.logic.can_happen(load.place.frame.guard, load.guard)
