"""Between NumPy's arrays and tensors."""

from functools import partial

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    Sequence,
    Slice,
    Unknown,
    Value,
    any_doubtful,
    options_of,
)
from torchlint.analysis.semantics import placements
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge import placement as facts


def note_conversion(
    m: Machine, value: Value, place: Place, within: bool = False, is_item: bool = False
) -> None:
    """`within` takes the items of a list too. One that unseen code gave may be an array already."""
    for option in m.cases(options_of(value)):
        if type(option) is Sequence and within:
            for item in m.cases(option.items):
                note_conversion(m, item, place, is_item=True)
        elif tensor := placements.tensor_of(option):
            history = tensor.history
            tracked = m.logic.both(m.grad, history.needs_grad)
            placement = placements.of(tensor)
            if not m.possible(placement.device_if) or (is_item and not _is_tensor(option)):
                placement = placement._replace(device="")
            m.journal.add(
                Conversion(place, m.path, m.clock, option, placement, history.node, tracked)
            )


def _is_tensor(value: Value) -> bool:
    """What has been moved to a GPU may also be a module, but nobody makes an array of one."""
    tensor = placements.tensor_of(value)
    return bool(tensor and (tensor.storage.is_tensor or tensor.storage.made_by == "cuda"))


def note_assignment(m: Machine, array: Unknown, key: Value, value: Value, place: Place) -> None:
    """A row or a slice of an array takes an array, while a single element takes any number."""
    if array.origin not in facts.OF_A_SHAPE or not array.call:
        return
    shape = array.call.get(0, "shape")
    indices = [index for _, index in key.items] if type(key) is Sequence else [key]
    is_row = type(shape) is Sequence and len(shape.items) > len(indices)
    if (is_row or Slice in map(type, indices)) and "dtype" not in array.call.keywords:
        for option in m.cases(options_of(value)):
            if _is_tensor(option):
                note_conversion(m, option, place)


def _convert(name: str, m: Machine, call: Call) -> Value:
    given = call.positional[: facts.CONVERTING[name]] if m.frame.in_project else []
    for option in m.cases(option for value in given for option in options_of(value)):
        # A reduction passes a lone tensor on to its own method.
        if type(option) is Sequence or (name not in facts.OF_LISTS and _is_tensor(option)):
            note_conversion(m, option, call.place, within=True)
    doubtful = any_doubtful(call.positional)
    return Unknown(origin=name, call=call, doubtful=doubtful)


for _name in facts.CONVERTING:
    models(_name)(partial(_convert, _name))
