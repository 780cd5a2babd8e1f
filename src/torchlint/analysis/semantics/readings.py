"""Record what a forward does with the result of `parameters()`."""

from torchlint.analysis.model.events import ParameterUse
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Sequence, Value, options_of


def note_use(m: Machine, value: Value, action: str, place: Place | None, *others: Value) -> None:
    for _, option in options_of(value):
        if type(option) is Sequence and option.reading:
            option.reading.uses.append(ParameterUse(action, place, m.catching, others))
