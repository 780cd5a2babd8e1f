"""Calls that gave a new tensor here, and may give back their input in another run."""

from torchlint.analysis.model.events import Invocation, Journal, place_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Storage, Tensor
from torchlint.analysis.query import queries
from torchlint.analysis.query.derived import derived
from torchlint.analysis.query.layer_changes import LayerChanges


class PassThroughs:
    """Dropout does so in eval mode, and so does any layer that an Identity replaces."""

    def __init__(self, journal: Journal, changes: LayerChanges) -> None:
        self._journal, self._changes = journal, changes

    def may_return_input(self, place: Place) -> bool:
        results = queries.tensors(place.result) if place.result else []
        ages = {tensor.storage.time > place.time for tensor in results}
        calls = self._journal.by(Invocation, place_of).get(place, ())
        return len(ages) > 1 or any(map(self._passes, calls))

    def linked(self, tensor: Tensor) -> list[Tensor]:
        """A tensor, and those that are the same tensor if such calls give back their inputs."""
        neighbours = derived(self._journal, _neighbours)
        found, seen = [tensor], {tensor.storage}
        for each in found:
            for call, other in neighbours.get(each.storage, ()):
                if other.storage not in seen and self._passes(call):
                    seen.add(other.storage)
                    found.append(other)
        return found

    def _passes(self, call: Invocation) -> bool:
        callee, result = call.callee, call.place.result
        name = callee.layer if type(callee) is Instance else getattr(callee, "name", "")
        makers = [tensor.storage.made_by for tensor in queries.tensors(result)] if result else []
        if "dropout" in name.lower() and any("dropout" in maker.lower() for maker in makers):
            return True
        return type(callee) is Instance and self._changes.may_be_bypassed(callee)


def _neighbours(journal: Journal) -> dict[Storage, list[tuple[Invocation, Tensor]]]:
    """For a call's input its results, and the other way round."""
    found: dict[Storage, list[tuple[Invocation, Tensor]]] = {}
    for call in journal.all(Invocation):
        if call.place.is_checked and call.place.result and (given := call.call.get(0, "input")):
            for source in filter(None, map(queries.tensor_of, queries.alternatives(given))):
                for result in queries.tensors(call.place.result):
                    found.setdefault(source.storage, []).append((call, result))
                    found.setdefault(result.storage, []).append((call, source))
    return found
