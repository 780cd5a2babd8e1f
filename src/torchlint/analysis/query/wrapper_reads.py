"""Attributes that are asked of a DataParallel or DistributedDataParallel which lacks them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal, Load, frame_of
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.assignments import last_name, sources
from torchlint.analysis.query.replication import is_wrapper
from torchlint.ir import nodes
from torchlint.knowledge import wrappers


@dataclass(frozen=True, slots=True)
class MissingAttribute:
    load: Load
    is_always_wrapped: bool  # no run has anything but the wrapper there
    is_prepared: bool  # accelerate has made the wrapper, which it does only on several GPUs


def missing_attributes(journal: Journal) -> Iterator[MissingAttribute]:
    sites: defaultdict[nodes.Node, list[Load]] = defaultdict(list)
    for load in journal.all(Load):
        if load.place.is_checked and type(load.place.node) is nodes.Attribute:
            sites[load.place.node].append(load)
    prepared = {
        wrapping.wrapper for wrapping in journal.all(Wrapping) if wrapping.framework == "accelerate"
    }
    for loads in sites.values():
        missing = list(filter(_is_missing, loads))
        if first := next((load for load in missing if _raises(journal, load)), None):
            if first.owner not in prepared:
                yield MissingAttribute(first, missing == loads and _follows_wrap(first), False)
            elif not _is_for_one_process(journal, first):
                yield MissingAttribute(first, False, True)


def _follows_wrap(load: Load) -> bool:
    """Whether it reads a variable that its own function last sets, on every way, to the wrapper."""
    read, made = load.place, load.owner.made
    variable = getattr(read.node, "value", None)
    if type(variable) is not nodes.Name or not read.shares_call_with(made):
        return False
    body = read.function.node if read.function else read.module.ir
    assignments = [node for node in nodes.walk(body) if type(node) is nodes.Assign]
    own = [node for node in assignments if variable.name in map(last_name, node.targets)]
    last = own[-1] if own else None
    return (
        last is not None
        and sources(last.value, last, ()) == [made.node]
        and any(
            last in block and read.node in nodes.walk(*block[block.index(last) + 1 :])
            for node in nodes.walk(body)
            for block in (getattr(node, "body", []), getattr(node, "otherwise", []))
            if type(block) is list
        )
    )


def _is_missing(load: Load) -> bool:
    own = wrappers.ATTRIBUTES.get(load.owner.layer)
    if own is None or load.owner.cls or load.store:
        return False
    return load.name not in own and not load.name.startswith("_")


def _raises(journal: Journal, load: Load) -> bool:
    # Two wrappers around one model come from flags that no real run combines.
    holder = queries.holder_of(load.owner)
    if load.is_caught or (holder and is_wrapper(holder)):
        return False
    return journal.logic.can_happen(load.place.frame.guard, load.guard)


def _is_for_one_process(journal: Journal, load: Load) -> bool:
    """Whether another branch of the function unwraps the model, so that this one need not."""
    reads = journal.by(Load, frame_of).get(load.place.frame, [])
    calls = journal.by(Invocation, frame_of).get(load.place.frame, [])
    unwrappings = [
        *(read for read in reads if read.owner is load.owner and read.name == "module"),
        *(call for call in calls if callees.name(call) == "unwrap_model"),
    ]
    return any(not journal.logic.overlap(other.guard, load.guard) for other in unwrappings)
