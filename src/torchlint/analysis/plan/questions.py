"""What an entry leaves open, because it hangs on how the code is built or called."""

from torchlint.analysis.model.events import Backward, Invocation, Write
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.values import Builtin, External, Instance, Storage, Unknown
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
    """Whether it writes to what it was given, gathers, or does its part of a training step."""
    return (
        any(
            _is_from_outside(write.tensor.storage, start) and m.logic.is_usual(write.guard)
            for write in _own_writes(m, start)
        )
        or any(b.kind != "assumed" and b.place.is_checked for b in m.journal.since(start, Backward))
        or any(_steps_something(c) or _gathers(c) for c in m.journal.since(start, Invocation))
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
