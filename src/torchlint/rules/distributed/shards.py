"""Code that takes a sharded model's parameters for the whole ones."""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, Optimizer, Tensor, Value
from torchlint.analysis.query import callees, queries

_PLAIN_CLIPS = ("torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad.clip_grad_norm_")


def stale_optimizers(journal: Journal) -> Iterator[tuple[Place, Place]]:
    """The optimizers whose parameters a wrap then replaces, if none is made afterwards."""
    wrappings = [found for found in journal.all(Wrapping) if found.keeps_parameters is False]
    results = (event.place.result for event in (journal.all(Invocation) if wrappings else ()))
    made = dict.fromkeys(result for result in results if type(result) is Optimizer)
    for wrapping in wrappings:
        optimizers = [
            optimizer
            for optimizer in made
            if journal.logic.overlap(optimizer.made.guard, wrapping.guard)
            if any(_is_of(tensor, wrapping) for _, tensor in optimizer.parameters)
        ]
        if all(optimizer.made.time < wrapping.time for optimizer in optimizers):
            for optimizer in optimizers:
                if journal.logic.can_happen(wrapping.guard, optimizer.made.guard):
                    yield optimizer.made.beside(wrapping.place), wrapping.place


def plain_clips(journal: Journal) -> Iterator[tuple[Place, Place]]:
    """The plain clips of sharded gradients, unless the wrapper's own method is called too."""
    wrappings = [found for found in journal.all(Wrapping) if found.shards_gradients]
    clips = callees.calls(journal, "clip_grad_norm_") if wrappings else []
    if any(type(event.callee) is Builtin for event in clips):
        return
    for wrapping in wrappings:
        for event in clips:
            given = event.call.get(0, "parameters")
            if callees.library_name(event) in _PLAIN_CLIPS and given:
                if any(_is_of(tensor, wrapping) for tensor in queries.tensors(given)):
                    if event.time > wrapping.time and journal.logic.can_happen(
                        wrapping.guard, event.guard
                    ):
                        yield event.place, wrapping.place


def _is_of(parameter: Tensor, wrapping: Wrapping) -> bool:
    """Whether a parameter is one of the wrapped module's, or stands for some."""
    owner, group = parameter.storage.owner, parameter.storage.group
    if owner is None or parameter.storage.role != "parameter":
        return False
    return any(
        _is_within(owner, module) or (group is not None and _is_within(module, group))
        for module in queries.alternatives(wrapping.module)
    )


def _is_within(part: Value, whole: Value) -> bool:
    """An unknown module that is moved to a device is a new value with the same network."""
    network = getattr(whole, "network", None)
    return network is not None and any(
        getattr(parent, "network", None) is network for parent in queries.with_parents(part)
    )
