"""Code that gave a new tensor here, and may give back its input for another caller.

A fix that puts a copy between two tensors is right only if they are never the same one.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Journal, Operation, Store, place_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Bound,
    Builtin,
    Function,
    Instance,
    Storage,
    Tensor,
    Value,
)
from torchlint.analysis.query import queries, unseen
from torchlint.analysis.query.parameter_paths import is_fixed_call
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge import operands
from torchlint.rules.safety.layer_changes import LayerChanges
from torchlint.rules.safety.liveness import Position

Link = Invocation | Operation
_BRANCHING = (nodes.If, nodes.For, nodes.While, nodes.Try, nodes.Conditional, nodes.Boolean)


class PassThroughs:
    def __init__(self, journal: Journal, changes: LayerChanges) -> None:
        self._journal, self.changes = journal, changes

    def inputs_returned(self, call: Place) -> list[Tensor]:
        """The older tensors that a call's new results may be."""
        results = queries.tensors(call.result) if call.result else []
        if not any(tensor.storage.time > call.time for tensor in results):
            return []  # the analysis knows which
        linked = (other for tensor in results for other in self.linked(tensor, call, inside=True))
        return [other for other in linked if other.storage.time <= call.time]

    def is_irreplaceable(self, tensor: Tensor) -> bool:
        """Whether a copy would lack what was set on a tensor, or unseen code may hold it."""
        storage = tensor.storage
        if storage in self._journal.derived(_with_attributes) or _is_wrapped(storage):
            return True
        keepers = self._journal.derived(_unseen_takers).get(storage, ())
        if any(type(Position(place).statement) is nodes.Discard for place in keepers):
            return True
        steps = self._journal.derived(_neighbours).get(tensor.storage, ())
        is_passed = any(type(getattr(step, "callee", None)) is Instance for step, _ in steps)
        return is_passed and self.changes.has_hooks

    def linked(self, tensor: Tensor, at: Place, inside: bool = False) -> list[Tensor]:
        """A tensor, and those that it may be at a place. With `inside`, only through that call."""
        neighbours = self._journal.derived(_neighbours)
        found, seen = [tensor], {tensor.storage}
        for each in found:
            for step, other in neighbours.get(each.storage, ()):
                if other.storage in seen or (inside and at not in step.place.stack()):
                    continue
                if self._passes(step) or self.is_one_way_of_several(step.place, at):
                    seen.add(other.storage)
                    found.append(other)
        return found

    def is_one_way_of_several(self, step: Place, at: Place) -> bool:
        """Whether a caller's arguments led through a step, where others may lead around it."""
        if not self._journal.logic.implies(at.guard, step.guard):
            return False  # the analysis has gone the other ways too
        later = {place.frame: place.node for place in at.stack()}
        return any(
            _may_be_skipped(place, later.get(place.frame))
            for place in step.stack()
            if place.in_project
        )

    def _passes(self, step: Link) -> bool:
        place = step.place
        if isinstance(step, Operation):
            return "dropout" in step.name or _may_work_in_place(place.node, step.arguments)
        callee = step.callee
        if isinstance(callee, Bound | Function) and self.changes.may_be_overridden(callee):
            return True
        if type(callee) is Bound:
            return False
        if type(callee) is not Instance:
            # A function that a variable or an attribute holds may be any other.
            return not is_fixed_call(place.node, place.function.node if place.function else None)
        return (
            "Dropout" in callee.layer
            or _may_be_empty(callee)
            or _may_work_in_place(callee.made.node, callee.arguments)
            or self.changes.may_be_bypassed(callee)
        )


def _may_be_empty(layer: Instance) -> bool:
    """Whether a layer is a Sequential whose call spells out no layer."""
    if layer.layer != "torch.nn.Sequential":
        return False
    given = [each.value for each in getattr(layer.made.node, "arguments", ()) if not each.keyword]
    called = [last_name(value.function) for value in given if type(value) is nodes.Call]
    return len(given) < 2 and called in ([], ["OrderedDict"])


def _may_be_skipped(place: Place, later: nodes.Node | None) -> bool:
    """Whether a place's function can get to a later node, or its end, without running it."""
    position = Position(place)
    if later is None and sum(type(node) is nodes.Return for node in position.nodes) > 1:
        return True
    return any(
        isinstance(node, _BRANCHING) and not (later and node.holds(later))
        for node in position.around
    )


def _may_work_in_place(call: nodes.Node, arguments: dict[str, Value]) -> bool:
    if "inplace" not in arguments or type(call) is not nodes.Call or not call.arguments:
        return False
    return type((call.keyword("inplace") or call.arguments[-1]).value) is not nodes.Literal


def _is_wrapped(storage: Storage) -> bool:
    """Whether a tensor comes out of a function whose decorator may keep it, as a cache does."""
    if storage.place is None:
        return False
    writing = {place.frame for write in storage.writes for place in write.place.stack()}
    left = (place for place in storage.place.stack() if place.frame not in writing)
    functions = (place.function for place in left if place.function)
    return any(
        last_name(getattr(decorator, "function", decorator)) not in operands.PLAIN_DECORATORS
        for function in functions
        if function.node.name != "forward"
        for decorator in function.node.decorators
    )


def _unseen_takers(journal: Journal) -> dict[Storage, list[Place]]:
    """The calls that give a tensor to a method of an unknown object, such as a queue."""
    found = defaultdict(list)
    for call in journal.all(Invocation):
        if type(call.callee) is Builtin and unseen.is_unseen(call):
            for tensor in (t for given in call.call.values() for t in queries.tensors(given)):
                found[tensor.storage].append(call.place)
    return dict(found)


def _with_attributes(journal: Journal) -> set[Storage]:
    owners = (queries.tensor_of(store.owner) for store in journal.all(Store))
    return {owner.storage for owner in owners if owner and not owner.storage.role}


def _neighbours(journal: Journal) -> dict[Storage, list[tuple[Link, Tensor]]]:
    """For the input of each step its results, and the other way round."""
    found = defaultdict(list)
    for step, given, result in _steps(journal):
        sources = filter(None, map(queries.tensor_of, queries.alternatives(given)))
        for source in (tensor for tensor in sources if not tensor.storage.role):
            for tensor in queries.tensors(result):
                found[source.storage].append((step, tensor))
                found[tensor.storage].append((step, source))
    return dict(found)


def _steps(journal: Journal) -> Iterator[tuple[Link, Value, Value]]:
    """The operations and calls, each with its first argument and its result."""
    for operation in journal.all(Operation):
        if operation.operands and operation.place.result and not operation.name[0].isupper():
            yield operation, operation.operands[0], operation.place.result
    for place, calls in journal.by(Invocation, place_of).items():
        if not place.in_project or not (whole := place.result):
            continue
        # The layers of a Sequential share its place, and each gives what the next one takes.
        result = following = whole
        for call in reversed(calls):
            if type(call.callee) is not Builtin and (given := call.call.get(0, "input")):
                result, following = (
                    (result, following) if given is following else (following, given)
                )
                holds_layers = type(call.callee) is Instance and call.callee.children
                yield call, given, whole if holds_layers else result
