"""Which call made a value, and which calls took it."""

import posixpath
from collections import defaultdict
from functools import cached_property

from torchlint.analysis.model.events import Invocation, Journal, place_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Builtin, Const, Partial, Unknown, Value
from torchlint.analysis.query import callees
from torchlint.analysis.query.queries import alternatives
from torchlint.knowledge import saved_files as facts

Keys = tuple[str, ...]  # that lead from a saved dict to a part of it
_LONGEST_PATH = 8  # in calls and operators


class Origins:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def producers(self, value: Value) -> list[Invocation]:
        """The call into a library that first gave a value, once for each receiver that it had."""
        place = self._places.get(value)
        return (
            list(filter(_is_unseen, self.journal.by(Invocation, place_of)[place])) if place else []
        )

    def consumers(self, value: Value) -> list[Invocation]:
        """The calls, other than those that were followed, with it as receiver or argument."""
        return self._consumers.get(value, [])

    def may_be_edited(self, table: Value) -> bool:
        """Whether something may have changed the keys of a dict whose content is not known."""
        members = table.members.items() if type(table) is Unknown else ()
        items = (item for key, item in members if type(key) is tuple and key[0] == "item")
        return any(getattr(item, "parent", None) is not table for item in items) or any(
            callees.method(call) not in facts.READING_METHODS
            and callees.library_name(call) not in facts.READING_FUNCTIONS
            for call in self.consumers(table)
        )

    def file_names(self, path: Value | None, steps: int = _LONGEST_PATH) -> frozenset[str]:
        """The last parts that a path may have. Empty unless all of them are known."""
        found = [self._names(each, steps - 1) for each in alternatives(path)] if path else []
        return frozenset[str]().union(*found) if all(found) else frozenset()

    def _names(self, path: Value, steps: int) -> frozenset[str]:
        last = None
        if name := text_of(path):
            return frozenset({posixpath.basename(name)})
        if type(path) is Unknown and path.operands:
            if "/" in text_of(path.operands[-1]) or _is_pathlib(path):
                last = path.operands[-1]
        for maker in self.producers(path)[:1]:
            position = facts.PATH_ARGUMENTS.get(callees.library_name(maker))
            if position is not None and maker.call.positional and not maker.call.unplaced:
                last = maker.call.positional[position]
        return self.file_names(last, steps) if steps else frozenset()

    @cached_property
    def _unfollowed(self) -> list[Invocation]:
        return list(filter(_is_unseen, self.journal.all(Invocation)))

    @cached_property
    def _places(self) -> dict[Value, Place]:
        return {
            value: call.place
            for call in reversed(self._unfollowed)
            if call.place.result
            for value in (call.place.result, *alternatives(call.place.result))
        }

    @cached_property
    def _consumers(self) -> dict[Value, list[Invocation]]:
        found = defaultdict(list)
        for call in self._unfollowed:
            receivers = [call.callee.receiver] if type(call.callee) is Builtin else []
            for given in (*receivers, *call.call.values()):
                for value in alternatives(given):
                    found[value].append(call)
        return found


def text_of(value: Value | None) -> str:
    return value.value if type(value) is Const and type(value.value) is str else ""


def _is_unseen(call: Invocation) -> bool:
    """A partial's call is recorded again as that of its function."""
    return not call.place.is_followed and type(call.callee) is not Partial


def _is_pathlib(path: Value) -> bool:
    while type(path) is Unknown and path.operands:
        path = path.operands[0]
    return type(path) is Unknown and path.origin.startswith("pathlib.")
