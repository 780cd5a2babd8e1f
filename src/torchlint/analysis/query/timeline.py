"""The journal as a training loop: what is zeroed, backpropagated and stepped."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from operator import attrgetter

from torchlint.analysis.model.events import (
    Backward,
    Event,
    Invocation,
    Journal,
    Store,
    grouped,
)
from torchlint.analysis.model.logic import TRUE, Guard
from torchlint.analysis.model.values import (
    NONE,
    Optimizer,
    Unknown,
    Value,
)
from torchlint.analysis.query import unseen
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import Chronology, origin
from torchlint.analysis.query.provenance import Provenance
from torchlint.analysis.query.queries import alternatives, identity
from torchlint.knowledge import training
from torchlint.project.modules import Project


@dataclass(slots=True, eq=False)
class OptimizerStep(Event):
    """An optimizer is stepped, by itself or by a gradient scaler."""

    optimizer: Value
    has_closure: bool


def modules_of(optimizer: Value) -> list[Value]:
    """The modules whose `parameters()` an optimizer was given."""
    parameters = optimizer.parameters if type(optimizer) is Optimizer else []
    return [tensor.storage.group for _, tensor in parameters if tensor.storage.group]


class Timeline(Chronology):
    def __init__(self, journal: Journal, project: Project) -> None:
        super().__init__(journal)
        self.provenance = Provenance(journal, project)

    @cached_property
    def backwards(self) -> list[Backward]:
        """The backward passes that the source spells out, and that are torch's."""
        return [
            event
            for event in self.journal.all(Backward)
            if event.kind == "backward" and self.provenance.is_torch(event.place, event.roots)
        ]

    @cached_property
    def zeroings(self) -> list[Invocation]:
        return self.calls(".zero_grad")

    @cached_property
    def gradient_stores(self) -> list[Store]:
        return [store for store in self.journal.all(Store) if store.name == "grad"]

    @cached_property
    def possible_steps(self) -> list[Invocation]:
        """The calls of `step` on anything but a scheduler."""
        calls = self.calls(".step", ".optimizer_step")
        return [call for call in calls if not training.SCHEDULER.fullmatch(origin(receiver(call)))]

    @cached_property
    def steps(self) -> list[OptimizerStep]:
        """The steps of optimizers. Something unknown is known for one by how it is used."""
        known = {call: step for call in self.possible_steps if (step := self._known_step(call))}
        found = list(known.values())
        guessed = [
            OptimizerStep(call.place, call.guard, call.time, receiver(call), has_closure=False)
            for call in self.possible_steps
            if call not in known and self._follows_backward(call, found)
        ]
        return list(merge(found, guessed, key=attrgetter("time")))

    def _known_step(self, call: Invocation) -> OptimizerStep | None:
        subject, given = receiver(call), call.call.values()
        if self._is_optimizer(subject):
            return OptimizerStep(call.place, call.guard, call.time, subject, bool(given))
        # A scaler's step on an optimizer that is made in sight is in the journal as that one's own.
        for option in alternatives(given[0]) if given and type(subject) is Unknown else ():
            is_scaler = bool(self.calls_on(subject, ".scale"))
            if type(option) is Unknown and (is_scaler or self._is_optimizer(option)):
                return OptimizerStep(call.place, call.guard, call.time, option, len(given) > 1)
        return None

    def acting(self, step: OptimizerStep) -> Guard:
        """The runs in which a step changes the weights. Under `accumulate`, most do not."""
        block = self.previous(self.calls(".accumulate"), step)
        accelerator = receiver(block) if block else NONE
        flag = accelerator.members.get(training.SYNC_FLAG) if type(accelerator) is Unknown else None
        answers = self.journal.questions.get(flag, {}) if type(flag) is Unknown else {}
        return self.logic.both(step.guard, answers.get("true", TRUE))

    def _is_optimizer(self, value: Value) -> bool:
        if type(value) is not Unknown:
            return type(value) is Optimizer
        has_members = not training.OPTIMIZER_MEMBERS.isdisjoint(value.members)
        return has_members or bool(self.calls_on(value, ".zero_grad"))

    def _follows_backward(self, call: Invocation, known: list[OptimizerStep]) -> bool:
        """Whether a `step()` is the first to use an iteration's gradients, with no known one."""
        subject, iteration = receiver(call), self.iteration(call)
        if type(subject) is not Unknown or not iteration or call.call.values():
            return False
        # An engine that runs the forward or the backward also zeroes when it steps.
        if subject.origin.startswith(training.PASSIVE) or self.calls_of(subject):
            return False
        backward = self.previous(self.within(self.backwards, iteration), call)
        return bool(
            backward
            and not self.calls_on(subject, ".backward")
            and not self.next(self.possible_steps, backward, call)
            and not self.next(self.within(known, iteration), call)
        )

    @cached_property
    def is_run_by_deepspeed(self) -> bool:
        """Whether DeepSpeed trains the model. Its engine zeroes the gradients when it steps."""
        return bool(self.calls("deepspeed.initialize")) or any(
            made.call.keywords.get("deepspeed_plugin", NONE) is not NONE
            for made in self.calls(*sorted(training.ACCELERATORS))
        )

    @cached_property
    def steps_by_optimizer(self) -> dict[Value, list[OptimizerStep]]:
        return dict(grouped(self.steps, lambda step: step.optimizer))

    # Code out of sight

    @cached_property
    def unseen(self) -> list[Invocation]:
        """The calls of code whose own calls are not in the journal, and that may do anything."""
        return list(filter(unseen.is_unseen, self.journal.all(Invocation)))

    def handovers(
        self, value: Value, first: Event | None, last: Event | None
    ) -> Iterator[Invocation]:
        """The calls between two events by which unseen code gets hold of a value."""
        for calls in self._handovers.get(identity(value), ()):
            yield from self.each_between(calls, first, last)

    def is_handed_over(self, values: list[Value], first: Event | None, last: Event | None) -> bool:
        return any(any(self.handovers(value, first, last)) for value in values)

    @cached_property
    def _handovers(self) -> dict[object, list[list[Invocation]]]:
        """For each value, the unseen calls that get it, in a list for each argument that has it."""
        by_argument = defaultdict(list)
        for call in self.unseen:
            for argument in unseen.arguments(call):
                by_argument[argument].append(call)
        found = defaultdict(list)
        for argument, calls in by_argument.items():
            for part in {identity(part) for part in unseen.reachable(argument)}:
                found[part].append(calls)
        return found
