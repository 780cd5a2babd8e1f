"""Looking up the facts that entries have recorded."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from torchlint.core.diagnostics import EVIDENCE, Diagnostic, Fact, shortened


class Facts:
    def __init__(self, recorded: Iterable[Fact]) -> None:
        """Of equal facts, the first is the one that messages cite."""
        self.all = list(dict.fromkeys(recorded))
        self._by_trait: dict[tuple[str, ...], list[Fact]] = defaultdict(list)
        for fact in self.all:
            for trait in ("", *fact.traits):
                self._by_trait[fact.kind, fact.path, fact.name, trait].append(fact)

    def first(self, wanted: Iterable[Fact]) -> Fact | None:
        """A recorded fact that has all the traits of a wanted one."""
        for each in wanted:
            keys = ((each.kind, each.path, each.name, trait) for trait in ("", *each.traits))
            fewest = min((self._by_trait.get(key, []) for key in keys), key=len)
            if found := next(filter(lambda f: set(f.traits) >= set(each.traits), fewest), None):
                return found
        return None


def citing(found: Diagnostic, fact: Fact) -> Diagnostic:
    """A finding with the wording and the places of the fact that it needs."""
    paths = {each.location.path for each in fact.related}
    wording = shortened(fact.wording, paths, found.location.path)
    message = found.message.replace(EVIDENCE, wording)
    return replace(found, message=message, related=(*fact.related, *found.related))
