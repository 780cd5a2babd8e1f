"""What an entry leaves open, because it hangs on how the code is built or called."""

from torchlint.analysis.model.events import (
    Backward,
    Invocation,
    ItemStore,
    Load,
    Operation,
    Segment,
    Store,
    Write,
)
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import (
    Builtin,
    External,
    Instance,
    Storage,
    Unknown,
    Value,
    code_of,
)
from torchlint.analysis.semantics import autograd, networks
from torchlint.knowledge import wrappers
from torchlint.knowledge.distributed import GATHERS


def hangs_on_layers(m: Machine, start: int) -> bool:
    """Whether it writes to what a layer gave or took, which another layer might have saved."""
    for write in _own_writes(m, start):
        storage = write.tensor.storage
        is_by_layer = type(write.by) is Instance
        if storage.is_exposed or (not is_by_layer and storage.made_by[:1].isupper()):
            return True
    return False


def hangs_on_callers(m: Machine, start: int) -> bool:
    """Whether it writes to or checkpoints what it was given, gathers, or has a part in a step."""
    return (
        any(
            _is_from_outside(write.tensor.storage, start) and m.logic.is_usual(write.guard)
            for write in _own_writes(m, start)
        )
        or any(store.place.in_forward for store in m.journal.since(start, ItemStore))
        or any(b.kind != "assumed" and b.place.is_checked for b in m.journal.since(start, Backward))
        or any(_steps_something(c) or _gathers(c) for c in m.journal.since(start, Invocation))
        or any(
            _takes_open_keywords(segment) or _leaves_out_an_argument(m, segment, start)
            for segment in m.journal.since(start, Segment)
            if segment.place.is_checked
        )
    )


def hangs_on_wrappers(m: Machine, start: int) -> bool:
    """Whether it could break with a wrapper around its own module, or one that it is given."""
    since = m.journal.since
    return (
        any(_leaves_a_result(m, store) for store in since(start, Store))
        or any(_reads_beyond_a_wrapper(call) for call in since(start, Invocation))
        or _uses_a_kept_device(m, start)
    )


def _takes_open_keywords(segment: Segment) -> bool:
    return bool(segment.reentrant and not segment.is_hand_written and segment.call.more_keywords)


def _leaves_out_an_argument(m: Machine, segment: Segment, start: int) -> bool:
    """Whether the other branch passes more to the same callee. It matters if that is a tensor."""
    calls = list(m.journal.since(start, Invocation))
    inner = next((call for call in reversed(calls) if call.segment is segment), None)
    if inner is None or (code := code_of(inner.callee)) is None:
        return False
    return any(
        len(plain.call.values()) > len(inner.call.values())
        and plain.place.shares_call_with(segment.place)
        and code_of(plain.callee) is code
        for plain in calls
        if plain.segment is None
    )


def _leaves_a_result(m: Machine, store: Store) -> bool:
    place = store.place
    is_own = place.is_checked and place.in_forward and not place.in_constructor
    return is_own and networks.is_module(store.owner) and bool(autograd.tensors_in(m, store.value))


def _reads_beyond_a_wrapper(call: Invocation) -> bool:
    """Whether it uses a module of unknown class, and also an attribute that no wrapper has."""
    used = call.callee.receiver if type(call.callee) is Builtin else call.callee
    return call.place.is_checked and any(map(_has_own_attributes, networks.holders(used)))


def _has_own_attributes(model: Value) -> bool:
    if type(model) is not Unknown or not model.network or model.origin:
        return False
    shared = wrappers.ATTRIBUTES[wrappers.DATA_PARALLEL]
    return any(type(name) is str and name not in shared for name in model.members)


def _uses_a_kept_device(m: Machine, start: int) -> bool:
    kept = {load.value for load in m.journal.since(start, Load) if load.store}
    return any(
        type(device := operation.arguments.get("device")) is Unknown and device in kept
        for operation in m.journal.since(start, Operation)
        if operation.place.in_forward
    )


def _is_from_outside(storage: Storage, start: int) -> bool:
    """Whether it is an argument, state, or the result of a layer that someone else supplies."""
    is_older = storage.time < start and not storage.role
    if storage.place is None:
        return not storage.role
    return is_older or type(storage.place.result) is Unknown


def _own_writes(m: Machine, start: int) -> list[Write]:
    return [
        write
        for write in m.journal.since(start, Write)
        if write.place.is_checked and write.grad and not write.place.in_constructor
    ]


def _gathers(call: Invocation) -> bool:
    return type(call.callee) is External and call.callee.name in GATHERS and bool(call.grad)


def _steps_something(call: Invocation) -> bool:
    callee = call.callee
    is_step = type(callee) is Builtin and callee.name == "step" and type(callee.receiver) is Unknown
    return is_step and call.place.is_checked
