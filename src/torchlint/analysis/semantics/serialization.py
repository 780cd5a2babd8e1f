"""`torch.save`, which writes its argument as it is at that moment."""

from dataclasses import replace

from torchlint.analysis.model.events import Serialization
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import NONE, Choice, Mapping, Unknown, Value
from torchlint.analysis.semantics import autograd
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge.saved_files import SAVES

_DEEPEST = 3


@models(*SAVES)
def _save(m: Machine, call: Call) -> Value:
    value = call.get(0, "obj") or Unknown()
    autograd.expose(m, value)
    m.journal.add(Serialization(call.place, m.path, m.tick(), _as_now(m, value), call.get(1, "f")))
    return NONE


def _as_now(m: Machine, value: Value, depth: int = 0) -> Value:
    """A copy of its dicts, which later code may fill or empty."""
    value = m.narrow(value)
    if type(value) is Choice:
        return Choice([(guard, _as_now(m, option, depth)) for guard, option in value.options])
    if type(value) is Mapping and not value.factory and depth < _DEEPEST:
        slots = {key: _as_now(m, item, depth + 1) for key, item in value.slots.items()}
        return replace(value, slots=slots)
    return value
