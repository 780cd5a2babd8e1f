"""A call that is not followed, to save steps. No finding may rest on what it would have changed."""

from functools import lru_cache

from torchlint.analysis.interpret import classes
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Function, Instance, Unknown, options_of
from torchlint.analysis.semantics import reflection
from torchlint.ir import nodes
from torchlint.knowledge import names


def allow_for_effects(m: Machine, function: Function, call: Call, result: Unknown) -> None:
    """Forget the attributes that the function may assign, and doubt its result's graph."""
    result.is_lost = True
    for given in call.values():
        for owner in m.cases(options_of(given)):
            for part in reflection.parts(m, owner, build=False) if type(owner) is Instance else ():
                _forget_assigned(m, part, function.node, is_called=part is not owner)
    if result.tensor and (node := result.tensor.history.node):
        doubt = m.logic.atom("doubtful")
        for saved in node.saves:
            saved.guard = m.logic.both(saved.guard, doubt)
        if not names.GRAPH_CUTS.isdisjoint(_summary(function.node)[0]):
            result.tensor.history.needs_grad = m.logic.both(result.tensor.history.needs_grad, doubt)


def _forget_assigned(
    m: Machine, owner: Instance, function: nodes.Function, is_called: bool
) -> None:
    """The function may go through the owner's methods, and call the owner if it is a layer."""
    mentioned, assigned = map(set, _summary(function))
    pending = sorted(mentioned | {"forward"} if is_called else mentioned)
    for name in pending if owner.cls else ():
        if owner.cls and type(method := classes.find(m, owner.cls, name)) is Function:
            more, also_assigned = _summary(method.node)
            pending += sorted(more - mentioned)
            mentioned |= more
            assigned |= also_assigned
    for slot in list(owner.attributes):
        if slot in assigned or "setattr" in mentioned:
            m.store(owner.attributes, slot, Unknown(doubtful=True, is_lost=True), owner.born)


@lru_cache(maxsize=1024)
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
