"""The calls that switch on the gradient checkpointing of one of transformers' models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Bound,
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
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.knowledge.fine_tuning import OPTIONS, PLAIN_TRAINER, SWITCHES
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
        """Whether it is, at least by the default of transformers 4."""
        if type(self.options) is not Mapping:
            return self.is_default
        mode = self.options.slots.get("use_reentrant")
        return type(mode) is Const and mode.value is True


def method_of(callee: Value) -> tuple[Value, str] | None:
    """The receiver and the name of a method, whether or not its code is in sight."""
    match callee:
        case Bound():
            return callee.receiver, callee.function.node.name
        case Builtin():
            return callee.receiver, callee.name
        case Unknown(parent=Value() as receiver):
            return receiver, callee.name
    return None


def switches(journal: Journal) -> Iterator[Switch]:
    for event in journal.all(Invocation):
        call, method = event.call, method_of(event.callee)
        if method and method[1] in ENABLERS:
            options = call.get(0) or _first(call.keywords, OPTIONS)
            options = options or (Unknown() if call.more_keywords else NONE)
            yield Switch(event.place, event.guard, method[0], options, is_trainer=False)
        elif makes_a_trainer(event.callee) and (model := call.get(0, "model")):
            for guard, arguments in options_of(call.get(1, "args") or NONE):
                if options := _options_of_trainer(arguments):
                    guard = journal.logic.both(event.guard, guard)
                    yield Switch(event.place, guard, model, options, is_trainer=True)


def makes_a_trainer(callee: Value) -> bool:
    names = []
    match callee:
        case External():
            names = [callee.name]
        case Builtin(name="__init__", receiver=Instance() as trainer):
            names = queries.library_bases(trainer.cls)
        case Class() if not _has_constructor(callee):
            names = queries.library_bases(callee)
    return any(map(PLAIN_TRAINER.fullmatch, names))


def _has_constructor(cls: Class) -> bool:
    own = (base.node.body for base in cls.lineage or () if type(base) is Class)
    return any(type(n) is nodes.Function and n.name == "__init__" for body in own for n in body)


def _options_of_trainer(arguments: Value) -> Value | None:
    """None unless it checkpoints. Code that reads that setting is there to run with it."""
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
