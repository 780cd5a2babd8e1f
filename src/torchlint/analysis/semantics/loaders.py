"""Subclasses of DataLoader. Each instance holds a plain loader, whose batches it gives."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import NONE, Instance, Unknown, Value
from torchlint.analysis.semantics.registry import first_argument, models
from torchlint.knowledge.training import DATA_LOADER

INHERITED = ("__init__", "__iter__")
_PLAIN = "<loader>"


@models(f"{DATA_LOADER}.__init__")
def initialize(m: Machine, call: Call) -> Value:
    if type(instance := first_argument(call)) is Instance:
        made = call.passing(call.positional[1:])
        made.place = m.here(call.place.node)
        instance.attributes[_PLAIN] = made.place.result = Unknown(origin=DATA_LOADER, call=made)
    return NONE


@models(f"{DATA_LOADER}.__iter__")
def _batches(m: Machine, call: Call) -> Value:
    instance = first_argument(call)
    loader = instance.attributes.get(_PLAIN) if type(instance) is Instance else None
    return m.iterate(loader or Unknown(), call.place.node)
