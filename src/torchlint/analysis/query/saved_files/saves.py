"""What each call of `torch.save` writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torchlint.analysis.model.events import Journal, Serialization
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    ABSENT,
    Const,
    External,
    Instance,
    Mapping,
    Optimizer,
    Sequence,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.saved_files.models import Model, receivers
from torchlint.analysis.query.saved_files.origins import Keys, Origins
from torchlint.knowledge import saved_files as facts

_DEEPEST = 4


class Refused(NamedTuple):
    """An object that `weights_only=True` refuses."""

    keys: Keys
    made: Place | str  # or its dotted name


@dataclass(frozen=True, eq=False)
class Save:
    """One value that a call may save."""

    origins: Origins
    place: Place
    value: Value
    argument: Value  # the choice that the value is an option of
    names: frozenset[str]  # that the file may have

    @cached_property
    def refused(self) -> list[Refused]:
        return list(self._refused(self.value, (), 0))

    @property
    def is_undecided(self) -> bool:
        """Whether a part of it is an entry's argument, or comes from a file that was loaded."""
        parts = [alternatives(part) for part in (self.value, *entries(self.value).values())]
        return any(any(map(self.is_argument, part)) or all(map(_is_loaded, part)) for part in parts)

    def is_argument(self, value: Value) -> bool:
        if self.place.in_script:
            return False
        *_, root = queries.with_parents(value)
        is_open = type(value) is Unknown and not value.kind and type(root) is Unknown
        return is_open and not self.origins.producers(root)

    def state_dicts(self) -> Iterator[tuple[Keys, list[Model]]]:
        """The parts that may be state dicts, each with its models. Unknown ones have none."""
        pending: list[tuple[Keys, Value]] = [
            ((), self.value if entries(self.value) else self.argument)
        ]
        for keys, part in pending:
            options = alternatives(part)
            states = list(filter(self._is_state_dict, options))
            if states and not any(map(self.origins.may_be_edited, states)):
                calls = [call for state in states for call in self.origins.producers(state)]
                if not all(self.is_argument(callees.receiver(call)) for call in calls):
                    yield keys, receivers(self.origins, calls)
            elif any(map(self._may_be_state_dict, options)):
                yield keys, []
            for option in options if len(keys) < _DEEPEST else ():
                pending += [((*keys, key), item) for key, item in entries(option).items()]

    def _is_state_dict(self, value: Value) -> bool:
        calls = self.origins.producers(value)
        is_plain = all(callees.method(c) == "state_dict" and not c.call.values() for c in calls)
        return bool(calls) and is_plain

    def _may_be_state_dict(self, value: Value) -> bool:
        if type(value) is Unknown:
            return not value.kind and not self.is_argument(value)
        return type(value) is Mapping and not (value.exact and entries(value))

    def _refused(self, value: Value, keys: Keys, depth: int) -> Iterator[Refused]:
        if made := self._object(value):
            yield Refused(keys, made)
            return
        parts = [((*keys, key), part) for key, part in entries(value).items()]
        parts += [(keys, item) for _, item in value.items] if type(value) is Sequence else []
        for inner, part in parts if depth < _DEEPEST else ():
            # A value that is converted on some path is taken to be converted wherever it must be.
            options = [
                option
                for option in alternatives(part)
                if type(option) is not Const and not _is_loaded(option)
            ]
            found = [next(self._refused(each, inner, depth + 1), None) for each in options]
            if found and all(found) and found[0]:
                yield found[0]

    def _object(self, value: Value) -> Place | str | None:
        if type(value) is External:
            return value.name if value.name in facts.REFUSED_CONSTANTS else None
        if type(value) is Optimizer:
            return value.made
        if type(value) is Instance:
            is_plain = facts.TYPED_DICT in queries.library_bases(value.cls)
            return None if is_plain else value.made
        if type(value) is Unknown and value.tensor and value.tensor.storage.made_by == "numpy":
            return value.tensor.storage.place
        for call in self.origins.producers(value):
            name = callees.library_name(call)
            is_object = name in facts.REFUSED or name.startswith(facts.OPTIMIZERS)
            if is_object or callees.name(call) in facts.REFUSED_METHODS:
                return call.place
            if name.startswith(facts.MODEL_BUILDERS) and queries.is_module(value):
                return call.place
        return None


def saves(journal: Journal) -> list[Save]:
    origins = journal.derived(Origins)
    return [
        Save(origins, event.place, value, event.value, origins.file_names(event.file))
        for event in journal.all(Serialization)
        if event.place.in_project
        for value in alternatives(event.value)
    ]


def entries(value: Value) -> dict[str, Value]:
    slots = value.slots.items() if type(value) is Mapping else ()
    return {key: item for key, item in slots if type(key) is str and item is not ABSENT}


def _is_loaded(value: Value) -> bool:
    """Whether a value comes from `torch.load`, as what a resumed run reads does."""
    return any(
        getattr(parent, "origin", "") in facts.LOADS for parent in queries.with_parents(value)
    )
