"""The calls that switch on the gradient checkpointing of one of transformers' models."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import merge
from typing import Any

from torchlint.analysis.model.events import Invocation, Journal, time_of
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Builtin,
    Class,
    Const,
    External,
    Instance,
    Mapping,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query import callees, queries
from torchlint.knowledge.fine_tuning import OPTIONS, PLAIN_TRAINER, PLAIN_TRAINERS, SWITCHES
from torchlint.knowledge.hugging_face import ENABLERS


@dataclass(frozen=True, slots=True)
class Switch:
    """A call of an enabler, or the making of a Trainer that will call one."""

    place: Place
    guard: Guard
    model: Value
    options: Value  # the keywords for torch's checkpoint
    is_trainer: bool

    @property
    def is_default(self) -> bool:
        """Whether the mode is left to transformers."""
        return type(self.options) is Const

    @property
    def is_reentrant(self) -> bool:
        """Whether the mode is reentrant, at least by the default of transformers 4."""
        if type(self.options) is not Mapping:
            return self.is_default
        mode = self.options.slots.get("use_reentrant")
        return self.options.exact if mode is None else type(mode) is Const and mode.value is True


def switches(journal: Journal) -> Iterator[Switch]:
    enablers = callees.calls(journal, *(f".{name}" for name in sorted(ENABLERS)))
    for event in merge(enablers, trainers(journal), key=time_of):
        call = event.call
        if callees.method(event) in ENABLERS:
            options = call.get(0) or _first(call.keywords, OPTIONS)
            options = options or (Unknown() if call.more_keywords else NONE)
            yield Switch(
                event.place, event.guard, callees.receiver(event), options, is_trainer=False
            )
        elif model := call.get(0, "model"):
            for guard, arguments in options_of(call.get(1, "args") or NONE):
                if options := _options_of_trainer(arguments):
                    guard = journal.logic.both(event.guard, guard)
                    yield Switch(event.place, guard, model, options, is_trainer=True)


def trainers(journal: Journal) -> list[Invocation]:
    """The calls that run the constructor of transformers' Trainer."""
    return journal.derived(_trainers)


def _trainers(journal: Journal) -> list[Invocation]:
    named = callees.calls(journal, "__init__", *PLAIN_TRAINERS)
    calls = merge(named, callees.calls_of_any(journal, Class), key=time_of)
    return list(filter(_makes_a_trainer, calls))


def trainer_settings(trainer: Invocation) -> dict[object, Value] | None:
    """The settings of a Trainer's TrainingArguments, if they are all in sight."""
    arguments = trainer.call.get(1, "args")
    if type(arguments) is not Unknown or not arguments.origin.endswith("TrainingArguments"):
        return None
    call = arguments.call
    return (
        None if not call or call.more_keywords else dict(call.keywords.items()) | arguments.members
    )


def _makes_a_trainer(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is Builtin and callee.name == "__init__" and type(callee.receiver) is Instance:
        names = queries.library_bases(callee.receiver.cls)
    elif type(callee) is Class:
        has_constructor = any("__init__" in (c.scope.definitions or ()) for c in callee.project_mro)
        names = [] if has_constructor else queries.library_bases(callee)
    else:
        return type(callee) is External and bool(PLAIN_TRAINER.fullmatch(callee.name))
    return any(map(PLAIN_TRAINER.fullmatch, names))


def _options_of_trainer(arguments: Value) -> Value | None:
    """A Trainer's checkpoint keywords, if it checkpoints or some code reads that setting."""
    if type(arguments) is not Unknown:
        return None
    given = arguments.call if arguments.origin.startswith("transformers.") else None
    settings = arguments.members.copy()
    for name, value in given.keywords.items() if given else ():
        # An attribute that has only been read says less than the constructor's argument.
        if getattr(settings.get(name), "parent", None) is arguments or name not in settings:
            settings[name] = value
    switch = _first(settings, SWITCHES)
    if switch is None or (type(switch) is Const and not switch.value):
        return None
    return _first(settings, OPTIONS) or (Unknown() if given and given.more_keywords else NONE)


def _first(settings: dict[Any, Value], names: tuple[str, ...]) -> Value | None:
    return next((settings[name] for name in names if name in settings), None)
