"""Whether a graph is torch's. Other frameworks have `backward`, `eval` and `step` too."""

from functools import cache

from torchlint.analysis.model.events import Invocation, Journal, place_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import Edges, External, Instance, Unknown
from torchlint.analysis.query.references import References
from torchlint.knowledge import names, training
from torchlint.project.modules import LoadedModule, Project


class Provenance:
    def __init__(self, journal: Journal, project: Project) -> None:
        self._journal, self._project = journal, project
        self._imports = cache(lambda module: list(References(module).imports))

    def is_torch(self, place: Place, roots: Edges) -> bool:
        """Whether torch made a part of a graph, or is the only framework that is imported."""
        modules = list(dict.fromkeys(caller.module for caller in place.stack()))
        if self._import_only_torch(modules):
            return True
        places = [place, *(node.place for node in behind(roots) if node.place)]
        calls = self._journal.by(Invocation, place_of)
        if any(_calls_torch(call) for made in places for call in calls.get(made, ())):
            return True
        # A file may get its framework through a module of the project.
        sources = (
            self._project.import_module(module, node.module, node.level)
            for module in modules
            for node in self._imports(module)
        )
        return self._import_only_torch([*modules, *filter(None, sources)])

    def _import_only_torch(self, modules: list[LoadedModule]) -> bool:
        imports = (node for module in modules for node in self._imports(module))
        packages = {node.module.partition(".")[0] for node in imports if not node.level}
        return bool(packages & training.BUILT_ON_TORCH and not packages & training.LOOK_ALIKES)


def _calls_torch(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is Unknown:
        return bool(names.LIBRARY_MODEL.fullmatch(callee.origin))
    if type(callee) is External:
        return callee.name.startswith("torch.")
    return type(callee) is Instance and callee.network is not None
