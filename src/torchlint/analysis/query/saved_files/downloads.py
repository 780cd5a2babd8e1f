"""Whether a file comes from the network, so that the project has not written it itself."""

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Sequence, Unknown, Value
from torchlint.analysis.query import callees
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.saved_files.origins import Origins, text_of
from torchlint.knowledge import saved_files as facts


def is_downloaded(origins: Origins, load: Invocation) -> bool:
    """Whether a load's path is made from a download's result, or is a download's target."""
    journal, path = origins.journal, load.call.get(0, "f")
    fetches = [
        call
        for call in callees.calls(journal, *sorted(facts.DOWNLOADS), *facts.SHELLS)
        if call.time < load.time and journal.logic.overlap(call.guard, load.guard)
        if callees.library_name(call) in facts.DOWNLOADS or _runs_downloader(origins, call)
    ]
    if not fetches or path is None:
        return False
    results = {fetch.place.result for fetch in fetches}
    if not results.isdisjoint(_ingredients(origins, [path], with_owners=True)):
        return True
    frames = {fetch.place.frame for fetch in fetches}
    opened = callees.calls(journal, "open", ".write_bytes")
    writes = [call for call in opened if call.place.frame in frames and _writes(call)]
    targets = [
        given for call in (*filter(_has_target, fetches), *writes) for given in _operands(call)
    ]
    return not _words(origins, [path]).isdisjoint(_words(origins, targets))


def _has_target(fetch: Invocation) -> bool:
    is_cached = callees.library_name(fetch) in facts.CACHED_DOWNLOADS
    return not is_cached or "local_dir" in fetch.call.keywords


def _ingredients(origins: Origins, values: list[Value], with_owners: bool = False) -> list[Value]:
    """The values, and those that they are computed from."""
    found = dict.fromkeys(option for value in values for option in alternatives(value))
    for value in (pending := list(found)):
        parts = [given for call in origins.producers(value) for given in _operands(call)]
        if type(value) is Sequence:
            parts += [item for _, item in value.items]
        elif type(value) is Unknown:
            parts += [*value.operands, *([value.parent] if with_owners and value.parent else [])]
        new = {
            option: None for part in parts for option in alternatives(part) if option not in found
        }
        found |= new
        pending += new
    return pending


def _words(origins: Origins, values: list[Value]) -> set[object]:
    """What two ways to write one path have in common: unknown values, and names of files."""
    parts = _ingredients(origins, values)
    names = {word for part in parts for word in text_of(part).split() if "." in word}
    return {*names, *(part for part in parts if type(part) is Unknown)}


def _operands(call: Invocation) -> list[Value]:
    return [callees.receiver(call), *call.call.values()]


def _runs_downloader(origins: Origins, shell: Invocation) -> bool:
    texts = map(text_of, _ingredients(origins, shell.call.values()))
    return any(map(facts.DOWNLOADER.search, texts))


def _writes(call: Invocation) -> bool:
    return callees.name(call) != "open" or "wb" in map(text_of, call.call.values())
