"""What each call of `torch.load` expects of its file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import Unknown, Value
from torchlint.analysis.query import callees
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.saved_files.models import Model, models, receivers
from torchlint.analysis.query.saved_files.origins import Keys, Origins, text_of
from torchlint.knowledge import saved_files as facts

_DEEPEST = 4


class Restore(NamedTuple):
    """The calls that put one part of a file into a model."""

    calls: list[Invocation]
    keys: Keys
    models: list[Model]


@dataclass(frozen=True, eq=False)
class Load:
    origins: Origins
    call: Invocation
    content: Unknown

    @cached_property
    def names(self) -> frozenset[str]:
        return self.origins.file_names(self.call.call.get(0, "f"))

    @cached_property
    def keys(self) -> dict[str, bool]:
        """The keys that are read, and whether the file must have each."""
        tested = self.origins.journal.questions.get(self.content, {})
        optional = {key for key, _ in self._gotten(self.content)}
        return {
            key: key not in optional and ("holds", key) not in tested
            for key, _ in self._items(self.content)
        }

    @property
    def is_whole_model(self) -> bool:
        network, calls = self.content.network, self.origins.consumers(self.content)
        return bool(network and (network.is_confirmed or network.is_called or network.mode)) or any(
            callees.method(call) in facts.MODULE_METHODS and callees.receiver(call) is self.content
            for call in calls
        )

    @cached_property
    def restores(self) -> list[Restore]:
        found = []
        for keys, parts in self._parts.items():
            calls = [call for part in parts for call in self.origins.consumers(part)]
            own = [c for c in calls if callees.method(c) == "load_state_dict"]
            if own := [call for call in own if callees.receiver(call) not in parts]:
                found.append(Restore(own, keys, receivers(self.origins, own)))
            for call in calls:
                if callees.library_name(call) == facts.SET_STATE:
                    given = alternatives(call.call.get(0, "model") or Unknown())
                    inside = [m for each in given for m in models(self.origins, each, call.place)]
                    found.append(Restore([call], keys, [Model(m.identity) for m in inside]))
        return found

    def may_be_edited(self, keys: Keys) -> bool:
        """Whether something may change a part, or what holds it."""
        around = (part for end in range(len(keys) + 1) for part in self._parts[keys[:end]])
        return any(map(self.origins.may_be_edited, around))

    @cached_property
    def _parts(self) -> dict[Keys, list[Value]]:
        found: dict[Keys, list[Value]] = {}
        pending: list[tuple[Keys, Value]] = [((), self.content)]
        for keys, part in pending:
            found.setdefault(keys, []).append(part)
            if type(part) is Unknown and len(keys) < _DEEPEST:
                pending += [((*keys, key), item) for key, item in self._items(part)]
        return found

    def _items(self, table: Unknown) -> Iterator[tuple[str, Value]]:
        """What is read from a dict under a literal key."""
        for slot, item in table.members.items():
            match slot:
                case ("item", str(key)) if type(item) is Unknown and item.parent is table:
                    yield key, item
        yield from self._gotten(table)

    def _gotten(self, table: Unknown) -> Iterator[tuple[str, Value]]:
        for call in self.origins.consumers(table):
            if callees.method(call) == "get" and callees.receiver(call) is table:
                if (key := text_of(call.call.get(0))) and call.place.result:
                    yield key, call.place.result


def loads(journal: Journal) -> list[Load]:
    origins = journal.derived(Origins)
    return [
        Load(origins, call, content)
        for call in callees.calls(journal, *facts.LOADS)
        if call.place.in_project and call.place.result
        for content in alternatives(call.place.result)
        if type(content) is Unknown and content.origin in facts.LOADS
    ]
