"""The calls that every rank of a job must make."""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import (
    NONE,
    Builtin,
    External,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.analysis.query.wrapped import called_name
from torchlint.knowledge import distributed


def collectives(journal: Journal) -> Iterator[Invocation]:
    """Of any group."""
    sharded = {found.wrapper for found in journal.all(Wrapping) if found.kind == "fsdp"}
    for event in journal.all(Invocation):
        callee = event.callee
        if type(callee) is External:
            if callee.name in distributed.COLLECTIVES:
                yield event
        elif isinstance(callee, Builtin | Unknown):
            owner = callee.receiver if isinstance(callee, Builtin) else callee.parent
            name = called_name(event)
            if (
                name in distributed.COLLECTIVE_METHODS
                or (name in distributed.COLLECTIVE_IN_FRAMEWORKS and _is_framework(owner))
                or (name in distributed.COLLECTIVE_IN_FSDP and owner in sharded)
            ):
                yield event


def is_for_all_ranks(event: Invocation) -> bool:
    name = event.callee.name if type(event.callee) is External else ""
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
