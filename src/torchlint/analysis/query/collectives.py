"""The calls that every rank of a job must make."""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import (
    NONE,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.knowledge import distributed

_METHODS = sorted(
    f".{name}"
    for name in distributed.COLLECTIVE_METHODS
    | distributed.COLLECTIVE_IN_FRAMEWORKS
    | distributed.COLLECTIVE_IN_FSDP
)


def collectives(journal: Journal) -> Iterator[Invocation]:
    """Of any group."""
    sharded = {found.wrapper for found in journal.all(Wrapping) if found.kind == "fsdp"}
    for event in callees.calls(journal, *distributed.COLLECTIVES, *_METHODS):
        name, owner = callees.method(event), callees.receiver(event)
        if not callees.function(event) and (
            not name
            or name in distributed.COLLECTIVE_METHODS
            or (name in distributed.COLLECTIVE_IN_FRAMEWORKS and _is_framework(owner))
            or (name in distributed.COLLECTIVE_IN_FSDP and owner in sharded)
        ):
            yield event


def is_for_all_ranks(event: Invocation) -> bool:
    name = callees.library_name(event)
    group = event.call.get(distributed.COLLECTIVES.get(name, -1), "group") or NONE
    return not (name and event.call.more_keywords) and all(
        option is NONE or (type(option) is External and option.name.endswith(".WORLD"))
        for option in queries.alternatives(group)
    )


def _is_framework(value: Value | None) -> bool:
    """Whether it is an Accelerator, a Fabric, Lightning's Trainer or a part of that."""
    if type(value) is not Unknown:
        return _is_lightning(value)
    if distributed.FRAMEWORK.fullmatch(value.origin) or "is_global_zero" in value.members:
        return True
    if value.name in ("trainer", "strategy"):
        return _is_framework(value.parent)
    return not distributed.COLLECTIVE_METHODS.isdisjoint(value.members) or (
        "is_local_main_process" in value.members
    )


def _is_lightning(value: Value | None) -> bool:
    bases = queries.library_bases(value.cls) if type(value) is Instance else []
    return any(base.endswith(".LightningModule") for base in bases)
