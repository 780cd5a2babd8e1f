"""DataLoaders: what their batches hold, and their subclasses, which each keep a plain loader."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.placement import Placement, always
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Bound,
    Function,
    History,
    Instance,
    Mapping,
    Storage,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import containers, networks, placements, results
from torchlint.analysis.semantics.placements import SAMPLE
from torchlint.analysis.semantics.registry import first_argument, models
from torchlint.ir import nodes
from torchlint.knowledge.placement import FLOAT64_ARRAYS
from torchlint.knowledge.training import DATA_LOADER

INHERITED = ("__init__", "__iter__")
_MAKERS = frozenset(name.rpartition(".")[2] for name in FLOAT64_ARRAYS)
_PLAIN = "<loader>"


def declare(argument: Unknown, annotation: Place) -> None:
    """An entry's argument is a loader, of whose making nothing is known."""
    argument.origin, annotation.result = DATA_LOADER, argument
    argument.call = Call(annotation, [], {}, more_keywords=True)


def behind(value: Value) -> bool:
    """Whether a value may be a batch of a loader, or a part of one."""
    return any(
        type(parent) is Unknown and parent.origin == DATA_LOADER
        for _, option in options_of(value)
        for parent in networks.with_parents(option)
    )


def note_sample(m: Machine, loader: Unknown) -> None:
    """Ask the project's dataset for a sample, if it may have doubles. Collating keeps dtypes."""
    call = loader.call
    if not call or SAMPLE in loader.members or "collate_fn" in call.keywords or call.more_keywords:
        return
    dataset, loader.members[SAMPLE] = call.get(0, "dataset"), NONE
    if type(dataset) is not Instance or not (cls := dataset.cls):
        return
    getter = m.class_member(cls, "__getitem__")
    if type(getter) is Function and not _MAKERS.isdisjoint(nodes.names_in(*cls.node.body)):
        sample = m.call(Bound(getter, dataset), Call(call.place, [Unknown("number")], {}))
        loader.members[SAMPLE] = _doubles_in(m, sample)


def _doubles_in(m: Machine, sample: Value, depth: int = 0) -> Value:
    """A tensor for each part that is float64 in every run, by the keys that lead to it."""
    parts: dict[object, Value] = {}
    if type(sample) is Mapping and sample.exact and not depth:
        parts = sample.slots
    elif not depth and (items := containers.exact_values(m, sample)):
        parts = dict(enumerate(items))
    if parts:
        doubles = {key: _doubles_in(m, m.narrow(part), 1) for key, part in parts.items()}
        return Mapping(doubles, m.path, m.clock)
    if type(sample) is Tensor and placements.of(sample).dtype() == "float64":
        return sample
    if made := results.float64_source(sample):
        placement = Placement(always("float64"), dtype_from=made)
        return Tensor(Storage(0), History(), placement=placement)
    return NONE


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
