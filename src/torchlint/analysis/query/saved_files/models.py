"""Which model a state dict belongs to, and what its wrappers put before its keys."""

from typing import NamedTuple

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Class, Instance, Unknown, Value
from torchlint.analysis.query import callees, statements
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.core import reads
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts

_MOST_WRAPPERS = 4


class Wrapper(NamedTuple):
    name: str  # dotted
    place: Place


class Model(NamedTuple):
    # The same in every entry for models that are built alike, and "" for an unknown one.
    identity: str = ""
    wrappers: tuple[Wrapper, ...] = ()  # the outermost first

    @property
    def prefix(self) -> str:
        return "".join(f"{facts.PREFIXES[wrapper.name]}." for wrapper in self.wrappers)


def receivers(origins: Origins, calls: list[Invocation]) -> list[Model]:
    """The models that some alternative calls are made on.

    Code that unwraps a model in some runs is taken to do so whenever there is a wrapper.
    """
    overlap, found = origins.journal.logic.overlap, []
    for call in calls:
        model = callees.receiver(call)
        if not any(
            callees.receiver(other) in _inside(model) and overlap(other.guard, model.born)
            for other in calls
            if type(model) is Instance and other.time > model.made.time
        ):
            found += models(origins, model, call.place)
    return list(dict.fromkeys(found))


def models(origins: Origins, model: Value, place: Place, depth: int = 0) -> list[Model]:
    """What a module that is used at a place may be."""
    if type(model) is Instance and depth < _MOST_WRAPPERS and (inside := _inside(model)):
        found = [
            Model(each.identity, (Wrapper(model.layer, model.made), *each.wrappers))
            for part in inside
            for each in models(origins, part, model.made, depth + 1)
        ]
    else:
        found = [Model(_identity(model))]
    if _has_own_keys(model):
        return [Model()]
    logic = origins.journal.logic
    # The interpreter lets some wrappers give back the model itself.
    for call in origins.consumers(model):
        if call.time > place.time or not logic.overlap(call.guard, place.guard):
            continue
        name = callees.library_name(call)
        if name == facts.COMPILE and _is_result_used(model, call.place, place):
            outer = Wrapper(name, call.place)
            compiled = [Model(each.identity, (outer, *each.wrappers)) for each in found]
            return compiled if logic.implies(place.guard, call.guard) else compiled + found
        if name == facts.COMPILE or callees.method(call) in facts.WRAPPING_METHODS:
            return [Model()]
    return found


def _inside(model: Value) -> list[Value]:
    is_wrapper = type(model) is Instance and model.layer in facts.PREFIXES
    inner = model.attributes.get("module") if type(model) is Instance and is_wrapper else None
    return alternatives(inner) if inner else []


def _identity(model: Value) -> str:
    if type(model) is Instance and model.cls:
        return f"{model.cls.scope.module.source.path} {model.cls.node.name}"
    if type(model) is Instance and "module" not in model.attributes:
        reads.note([model.made.module.source.path])  # any edit there may move it
        return f"{model.made.module.source.path} {model.made.node.start}"
    is_built = type(model) is Unknown and model.origin.startswith(facts.MODEL_BUILDERS)
    return model.origin if type(model) is Unknown and is_built else ""


def _has_own_keys(model: Value) -> bool:
    mro = model.cls.mro if type(model) is Instance and model.cls else None
    return any(
        name in (base.scope.definitions or ())
        for base in mro or ()
        if type(base) is Class
        for name in facts.KEY_METHODS
    )


def _is_result_used(model: Value, compiling: Place, use: Place) -> bool:
    """Whether a place is sure to have the compiled model, which is the same value as the plain."""
    known = model.attributes if type(model) is Instance else getattr(model, "members", ())
    if facts.PREFIXES[facts.COMPILE] in known:
        return False  # something unwraps it
    outer, stack = compiling.beside(use), use.stack()
    written = (
        (place, node)
        for place in stack[stack.index(use.beside(compiling)) :]
        for node, value in place.inputs or ()
        if model in alternatives(value)
    )
    place, node = next(written, (use, use.node))
    if place.frame is outer.frame and node.holds(outer.node):
        return True
    return any(
        _text(each, target) == _text(place, node)
        for each in (outer, compiling)
        for statement in statements.ancestors(each)
        if type(statement) is nodes.Assign
        for target in statement.targets
        if each.frame is place.frame or type(target) is nodes.Attribute
    )


def _text(place: Place, node: nodes.Node) -> str:
    return place.module.source.text[node.start : node.end]
