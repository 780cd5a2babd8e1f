"""Which model an expression stands for, and what is wrapped around it."""

from itertools import pairwise
from typing import NamedTuple

from torchlint.analysis.query.saved_files.definitions import class_of_method
from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.analysis.query.saved_files.sites import Site, text_of
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts

_MOST_STEPS = 8


class Model(NamedTuple):
    # The project's class, or the call that builds a library's model. None if unknown.
    kind: Site | None
    wrappers: tuple[Site, ...] = ()  # their calls, the outermost first
    # The prefixes that an unwrapping on its way takes off.
    unwrapped: frozenset[str] = frozenset()

    @property
    def prefix(self) -> str:
        return "".join(f"{facts.PREFIXES[wrapper.callee]}." for wrapper in self.wrappers)

    @property
    def identity(self) -> object:
        """Equal for two models that are built alike."""
        if self.kind and self.kind.callee.startswith(facts.MODEL_BUILDERS):
            return self.kind.callee
        return self.kind and self.kind.node


def models(origins: Origins, site: Site, trail: tuple[Site, ...] = ()) -> list[Model]:
    """All that it may be. None, which stands for no model yet, is left out."""
    if len(trail) > _MOST_STEPS:
        return [Model(None)]
    found = [
        model
        for origin in origins.of(site)
        if origin not in trail and type(origin.node) is not nodes.Literal
        for model in _made(origins, origin, (*trail, origin))
    ]
    # Code that unwraps on one path is taken to do so wherever there is a wrapper.
    gone = frozenset[str]().union(*(model.unwrapped for model in found))
    return list(dict.fromkeys(_without(model, gone) for model in found))


def models_in_branch(origins: Origins, site: Site) -> list[Model]:
    """The same, less the wrappers that a test around it sends another way."""
    gone = set()
    for outer, inner in pairwise(site.path):
        if isinstance(outer, nodes.If | nodes.Conditional):
            arms = outer.body if type(outer) is nodes.If else [getattr(outer, "then", outer)]
            if inner in arms:
                others = [part for part in nodes.children(outer)[1:] if part not in arms]
            else:
                others = arms
                tested = (
                    site.file.references.name_of(n, site.path) for n in nodes.walk(outer.test)
                )
                gone |= {facts.PREFIXES[name] for name in tested if name in facts.PREFIXES}
            gone |= nodes.names_in(*others) & set(facts.PREFIXES.values())
    return [_without(model, frozenset(gone)) for model in models(origins, site)]


def is_layer(callee: str) -> bool:
    name = callee.rpartition(".")[2]
    return callee.startswith("torch.nn.") and name[0].isupper() and name not in facts.NO_LAYERS


def _made(origins: Origins, site: Site, trail: tuple[Site, ...]) -> list[Model]:
    node, callee = site.node, site.callee
    if holder := _unwrapping(site):
        return [_without(m, frozenset({holder[1]})) for m in models(origins, holder[0], trail)]
    if type(node) is nodes.Parameter:
        is_first = getattr(site.parent.node, "parameters", [])[0] is node
        return [Model(class_of_method(site.parent) if is_first else None)]
    if callee in facts.PREFIXES:
        inner = site.argument(0, "model") or site.argument(0, "module")
        inside = models(origins, inner, trail) if inner else []
        return [Model(m.kind, (site, *m.wrappers)) for m in inside or [Model(None)]]
    if callee in facts.SAME_MODEL and (inner := site.argument(0, "module")):
        return models(origins, inner, trail)
    if is_layer(callee) or callee.startswith(facts.MODEL_BUILDERS):
        return [Model(site)]
    if site.method in facts.SAME_MODEL_METHODS:
        return models(origins, site.receiver, trail)
    target = origins.target(site)
    return [Model(target if target and type(target.node) is nodes.Class else None)]


def _unwrapping(site: Site) -> tuple[Site, str] | None:
    """For `model.module` and `getattr(model, "module", model)`, the wrapper and the attribute."""
    if type(site.node) is nodes.Attribute:
        holder: Site | None = site.at(site.node.value)
        name: str | None = site.node.name
    elif site.callee == "getattr":
        holder, name = site.argument(0, ""), text_of(site.argument(1, ""))
    else:
        return None
    return (holder, name) if holder and name and name in facts.PREFIXES.values() else None


def _without(model: Model, gone: frozenset[str]) -> Model:
    kept = tuple(each for each in model.wrappers if facts.PREFIXES[each.callee] not in gone)
    return Model(model.kind, kept, model.unwrapped | gone)
