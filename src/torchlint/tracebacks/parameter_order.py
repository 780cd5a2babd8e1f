"""The trainable parameters of a wrapped model, in the order by which its errors number them."""

from collections.abc import Iterator
from itertools import takewhile

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.logic import Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Mapping, Sequence, Tensor, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.timeline import Timeline
from torchlint.knowledge import operators
from torchlint.knowledge.wrappers import DISTRIBUTED

# Its name, and where it or its layer is made.
Named = tuple[str, Place]


def wrapped_parameters(timeline: Timeline) -> Iterator[list[Named]]:
    """The parameters of each model under DistributedDataParallel, as far as they are sure."""
    for call in timeline.calls(DISTRIBUTED):
        if model := call.call.get(0, "module"):
            found = _Order(timeline.logic, call).of(model, "")
            yield list(filter(None, takewhile(bool, found)))


class _Order:
    def __init__(self, logic: Logic, wrapping: Invocation) -> None:
        self._logic, self._guard = logic, wrapping.guard
        self._seen: set[Value] = set()

    def of(self, value: Value, prefix: str) -> Iterator[Named | None]:
        """A value's parameters in order. None stands for any number of them."""
        if type(value) is not Instance or not value.network:
            if any(map(_may_have_parameters, queries.alternatives(value))):
                yield None
            return
        if value in self._seen:
            return
        self._seen.add(value)
        if not _is_plain(value):
            yield None
        members = _members(value)
        for name, member in members:
            if type(member) is Tensor and member.storage.role == "parameter":
                yield from self._own(member, prefix + name, member.storage.place or value.made)
        # A parameter that only some runs have comes before the children too.
        options = (queries.alternatives(member) for _, member in members)
        if any(len(each) > 1 and any(map(_is_parameter, each)) for each in options):
            yield None
        for name, member in members:
            if not _is_parameter(member):
                yield from self.of(member, f"{prefix}{name}.")

    def _own(self, parameter: Tensor, name: str, made: Place) -> Iterator[Named | None]:
        needs_grad = parameter.history.needs_grad
        if parameter not in self._seen and self._logic.both(self._guard, needs_grad):
            yield (name, made) if self._logic.implies(self._guard, needs_grad) else None
        self._seen.add(parameter)


def _is_plain(module: Instance) -> bool:
    """Whether a module's attributes and children show all that it has."""
    facts = operators.layer(module.layer)
    weights = {weight.name for weight in facts.weights if weight.trainable} if facts else set()
    is_container = module.children is not None
    is_extension = any(base != "torch.nn.Module" for base in queries.library_bases(module.cls))
    return (
        module.network is not None
        and not (module.pending or "" in module.stores or module.network.is_reparametrized)
        and (module.children is None or module.children.exact)
        and bool(facts or is_container or (module.cls and not is_extension))
        # How many a recurrent or an attention layer has depends on its arguments.
        and weights <= {"weight", "bias"}
        and (not weights or module.network.has_own_weights)
    )


def _members(module: Instance) -> list[tuple[str, Value]]:
    found = [(str(name), value) for name, value in module.attributes.items()]
    if type(module.children) is Sequence:
        found += [(str(at), child) for at, (_, child) in enumerate(module.children.items)]
    elif type(module.children) is Mapping:
        found += [(str(name), child) for name, child in module.children.slots.items()]
    return found


def _is_parameter(value: Value) -> bool:
    return type(value) is Tensor and value.storage.role == "parameter"


def _may_have_parameters(value: Value) -> bool:
    if type(value) is Unknown and not value.kind:
        return queries.is_module(value) or bool(
            value.call or (value.network and value.network.is_called)
        )
    return queries.is_module(value)
