"""The calls that every rank of a job must make."""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import merge

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Invocation, Journal, time_of
from torchlint.analysis.model.values import (
    NONE,
    Const,
    External,
    Instance,
    Mapping,
    Sequence,
    Unknown,
    Value,
    is_constant,
)
from torchlint.analysis.query import callees, queries, wrapped
from torchlint.analysis.query.switches import trainer_settings, trainers
from torchlint.knowledge import distributed


def collectives(journal: Journal) -> Iterator[Invocation]:
    """The collectives of any group, in order of time."""
    wrappings = journal.all(Wrapping)
    wrappers = {found.wrapper for found in wrappings if found.kind == "fsdp"}
    sharded = {found.wrapper or found.module for found in wrappings if found.kind != "ddp"}

    def methods(names: frozenset[str], of: Callable[[Value], object]) -> Iterator[Invocation]:
        for event in callees.calls(journal, *sorted(f".{name}" for name in names)):
            if not callees.function(event) and of(callees.receiver(event)):
                yield event

    states = callees.calls(journal, *distributed.GATHERING_STATE) if sharded else []
    return merge(
        callees.calls(journal, *distributed.COLLECTIVES),
        (event for event in states if _gathers_state(event, sharded)),
        methods(distributed.COLLECTIVE_METHODS, lambda _: True),
        methods(distributed.COLLECTIVE_IN_FRAMEWORKS, _is_framework),
        methods(distributed.COLLECTIVE_IN_FSDP, wrappers.__contains__),
        methods(distributed.COLLECTIVE_IN_DTENSOR, lambda _: sharded),
        methods(distributed.COLLECTIVE_IN_DEEPSPEED, _is_deepspeed_engine),
        methods(distributed.COLLECTIVE_IN_SHARDED_TRAINER, partial(_is_sharded_trainer, journal)),
        key=time_of,
    )


def is_for_all_ranks(event: Invocation) -> bool:
    name, call = callees.library_name(event), event.call
    group = call.get(distributed.COLLECTIVES.get(name, -1), "group") or NONE
    if name in distributed.SAVING_TOGETHER:
        group = call.keywords.get("process_group", NONE)
        for keyword, alone in distributed.SAVING_ALONE.items():
            if keyword in call.keywords and not is_constant(call.keywords[keyword], not alone):
                return False
    return not (name and call.more_keywords) and all(
        option is NONE or (type(option) is External and option.name.endswith(".WORLD"))
        for option in queries.alternatives(group)
    )


def _gathers_state(event: Invocation, sharded: set[Value]) -> bool:
    if sharded.isdisjoint(wrapped.parts(event.call.get(0, "model") or NONE)):
        return False
    options = event.call.keywords.get("options")
    made = options.call if type(options) is Unknown else None
    return made is not None and is_constant(made.get(0, "full_state_dict"), True)


def _is_deepspeed_engine(value: Value) -> bool:
    """Whether a value is the first item of what `deepspeed.initialize` gives."""
    whole = value.parent if type(value) is Unknown and not value.name else None
    return type(whole) is Unknown and whole.origin == distributed.DEEPSPEED_ENGINE


def _is_sharded_trainer(journal: Journal, value: Value) -> bool:
    """Whether a value is transformers' Trainer, with FSDP or ZeRO-3 among its settings."""
    for made in trainers(journal):
        if value in (made.place.result, callees.receiver(made)):
            settings = trainer_settings(made) or {}
            fsdp, stage = settings.get("fsdp"), settings.get("deepspeed")
            for key in ("zero_optimization", "stage"):
                stage = stage.slots.get(key) if type(stage) is Mapping else None
            return is_constant(stage, 3) or any(
                type(mode) is Const and mode.value and "no_shard" not in str(mode.value)
                for mode in (queries.contents(fsdp) if isinstance(fsdp, Const | Sequence) else ())
            )
    return False


def _is_framework(value: Value | None) -> bool:
    """Whether a value is an Accelerator, a Fabric, Lightning's Trainer or a part of that."""
    if type(value) is not Unknown:
        return type(value) is Instance and queries.is_lightning_module(value)
    if distributed.FRAMEWORK.fullmatch(value.origin) or "is_global_zero" in value.members:
        return True
    if value.name in ("trainer", "strategy"):
        return _is_framework(value.parent)
    return not distributed.COLLECTIVE_METHODS.isdisjoint(value.members) or (
        "is_local_main_process" in value.members
    )


def may_be_uneven(journal: Journal) -> bool:
    """Whether the file lets ranks take different numbers of steps."""
    wrappers = {call.wrapping.wrapper for call in journal.all(WrapperCall)}
    return any(
        callees.name(event) != "join" or callees.receiver(event) in wrappers
        for event in callees.calls(journal, *sorted(distributed.UNEVEN_STEPS))
    )
