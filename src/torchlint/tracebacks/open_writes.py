"""Writes that the analysis can neither blame nor clear."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Operation, Write
from torchlint.analysis.model.placement import INTEGERS
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, Optimizer, Tensor, Unknown
from torchlint.analysis.query import queries
from torchlint.analysis.query.timeline import Timeline
from torchlint.ir import nodes


@dataclass(frozen=True, slots=True)
class OpenWrite:
    """A place of the project, and what is known of its tensor. None is "not known"."""

    place: Place
    operation: str
    is_to_weights: bool = False
    is_to_a_part: bool = False
    is_saved: bool = False  # by something in sight, in some run
    made_by: str = ""
    has_graph: bool | None = None
    is_whole_numbers: bool | None = None
    width: int | None = None  # its last dimension


def open_writes(timeline: Timeline) -> Iterator[OpenWrite]:
    journal = timeline.journal
    for step in timeline.steps:
        if step.place.in_project:
            yield OpenWrite(step.place, "step", is_to_weights=True)
    for write in journal.all(Write):
        if write.place.in_project and type(write.by) is not Optimizer:
            yield from _if_open(write.place, write.operation, write.tensor, write.time)
    # The interpreter takes `x += y` for `x = x + y` unless it is sure that `x` is a tensor.
    for operation in journal.all(Operation):
        place = operation.place
        if type(place.node) is nodes.AugAssign and place.inputs:
            old = place.inputs[0][1]
            if type(old) is Unknown and old.tensor and not old.kind:
                yield from _if_open(place, place.node.operator, old.tensor, operation.time)


def _if_open(place: Place, operation: str, tensor: Tensor, time: int) -> Iterator[OpenWrite]:
    storage, history = tensor.storage, tensor.history
    is_saved = any(save.time < time and save.node.place is not place for save in storage.saves)
    is_out_of_sight = storage.is_exposed or storage.place is None or bool(storage.role)
    if storage.made_by == "data" or not (is_saved or is_out_of_sight):
        return
    if place.in_constructor and not is_saved:
        return
    dtype, width = queries.placement_of(tensor).dtype(), tensor.features
    yield OpenWrite(
        place,
        operation,
        is_to_weights=storage.role == "parameter",
        is_to_a_part=tensor.is_view or operation == "__setitem__",
        is_saved=is_saved,
        made_by=storage.made_by,
        has_graph=True if history.node else None if history.is_uncertain else False,
        is_whole_numbers=dtype in INTEGERS if isinstance(dtype, str) and dtype else None,
        width=width.value if type(width) is Const and type(width.value) is int else None,
    )
