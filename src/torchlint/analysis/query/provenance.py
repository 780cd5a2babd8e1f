"""Whether a graph is torch's. Other frameworks have `backward`, `eval` and `step` too."""

from collections.abc import Callable

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import Edges, External, Instance, Unknown
from torchlint.analysis.query.references import References
from torchlint.knowledge import names, training
from torchlint.project.modules import LoadedModule


class Provenance:
    def __init__(self, calls_at: Callable[[Place], list[Invocation]]) -> None:
        self._calls_at = calls_at
        self._packages: dict[LoadedModule, set[str]] = {}

    def is_torch(self, place: Place, roots: Edges) -> bool:
        """Whether torch made a part of a graph, or is the only framework that is imported."""
        imported = set().union(*(self._imported_by(caller.module) for caller in place.stack()))
        if imported & training.BUILT_ON_TORCH and not imported & training.LOOK_ALIKES:
            return True
        places = [place, *(node.place for node in behind(roots) if node.place)]
        return any(_calls_torch(call) for made in places for call in self._calls_at(made))

    def _imported_by(self, module: LoadedModule) -> set[str]:
        if module not in self._packages:
            imports = References(module).imports
            self._packages[module] = {n.module.partition(".")[0] for n in imports if not n.level}
        return self._packages[module]


def _calls_torch(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is Unknown:
        return bool(names.LIBRARY_MODEL.fullmatch(callee.origin))
    if type(callee) is External:
        return callee.name.startswith("torch.")
    return type(callee) is Instance and callee.network is not None
