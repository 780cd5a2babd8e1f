"""A call that is not followed, to save steps. No finding may rest on what it would have changed."""

from torchlint.analysis.interpret import classes
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Class, Function, Instance, Unknown, options_of
from torchlint.analysis.semantics import networks
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.knowledge import names


def skip(
    m: Machine, function: Function, call: Call, layer: Instance | None, is_tracked: bool = True
) -> Unknown:
    """An unknown result with a doubtful graph. What the function may assign is forgotten."""
    result = Unknown(doubtful=True)
    if is_tracked:
        result = networks.opaque_call(m, function.node.name, call.values(), call.place, layer)
    result.is_lost = True
    for given in call.values():
        for owner in m.cases(options_of(given)):
            for part in networks.modules_in(owner) if type(owner) is Instance else ():
                _forget_assigned(m, part, function.node, is_called=part is not owner)
    if result.tensor and (node := result.tensor.history.node):
        doubt = m.logic.atom("doubtful")
        for saved in node.saves:
            saved.guard = m.logic.both(saved.guard, doubt)
        if not names.GRAPH_CUTS.isdisjoint(_summary(function.node)[0]):
            result.tensor.history.needs_grad = m.logic.both(result.tensor.history.needs_grad, doubt)
    return result


def _forget_assigned(
    m: Machine, owner: Instance, function: nodes.Function, is_called: bool
) -> None:
    key = owner.cls, function, is_called
    if key not in m.assignments:  # a model has many layers of each class
        m.assignments[key] = _assigned(m, *key)
    assigned = m.assignments[key]
    for slot in list(owner.attributes):
        if assigned is None or slot in assigned:
            m.store(owner.attributes, slot, Unknown(doubtful=True, is_lost=True), owner.born)


def _assigned(
    m: Machine, cls: Class | None, function: nodes.Function, is_called: bool
) -> set[str] | None:
    """The attributes of an instance that a function may assign, or None for any.

    It may go through the instance's methods, and call the instance if that is a layer.
    """
    mentioned, assigned = map(set, _summary(function))
    pending = sorted(mentioned | {"forward"} if is_called else mentioned)
    for name in pending if cls else ():
        if cls and type(method := classes.find(m, cls, name)) is Function:
            more, also_assigned = _summary(method.node)
            pending += sorted(more - mentioned)
            mentioned |= more
            assigned |= also_assigned
    return None if "setattr" in mentioned else assigned


@memoized(1024)
def _summary(function: nodes.Function) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a function mentions, and the attributes that it assigns."""
    targets = [
        part
        for node in nodes.find(nodes.Assign, function)
        for target in node.targets
        for part in (target.items if type(target) is nodes.Display else [target])
    ]
    assigned = frozenset(target.name for target in targets if type(target) is nodes.Attribute)
    return frozenset(nodes.names_in(function)) - {"__init__"}, assigned
