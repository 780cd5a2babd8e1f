"""Passing the program's events on to the checks, and counting its steps."""

import atexit
import os
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from traceback import walk_tb
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from torchlint.trace.backwards import Backward
from torchlint.trace.checks import selected_checks
from torchlint.trace.checks.check import Check, Context
from torchlint.trace.ledger import Ledger, tensors_in
from torchlint.trace.plan import Plan
from torchlint.trace.reporter import Reporter
from torchlint.trace.stacks import capture
from torchlint.trace.summary import AUTOGRAD, Tally, Topic
from torchlint.trace.training import Training

# A long run gets the verdicts that wait for the end at this interval.
STEPS_A_VERDICT = 100
# How many of an error's innermost frames are searched for the tensor that it is about.
FRAMES_SEARCHED = 3


class Watch:
    def __init__(
        self,
        ledger: Ledger,
        reporter: Reporter,
        codes: Collection[str],
        plan: Plan | None,
        quietly: Callable[..., Any],
    ) -> None:
        self.training = Training()
        self._plan, self._quietly = plan, quietly
        self._topics: set[str] = set()
        self._is_stopped = False
        self._steps_seen = 0
        context = Context(ledger, self.training, reporter.report, self.looked_at, quietly)
        checks = selected_checks(codes, context)
        self._listeners = {
            event: [getattr(check, event) for check in checks if event in vars(type(check))]
            for event in vars(Check)
            if not event.startswith("_")
        }

    def tell(self, event: str, *facts: Any) -> None:
        for listener in self._listeners[event]:
            listener(*facts)

    def is_heard(self, event: str) -> bool:
        return bool(self._listeners[event])

    def looked_at(self, topic: Topic) -> None:
        self._topics.add(topic.name)

    def before_backward(self, backward: Backward) -> None:
        self.looked_at(AUTOGRAD)
        self.training.before_backward(backward)
        self.tell("before_backward", backward)
        self._after_any_step()

    def after_backward(self, backward: Backward) -> None:
        self.training.after_backward(backward)
        self.tell("after_backward", backward)

    def optimizer_made(self, optimizer: Optimizer) -> None:
        self.training.hold(optimizer, capture())

    def before_step(self, optimizer: Optimizer) -> None:
        parameters = self.training.hold(optimizer)
        self.training.note_gradients(optimizer, parameters)
        self.tell("before_step", optimizer, parameters)

    def after_step(self, optimizer: Optimizer) -> None:
        parameters = self.training.hold(optimizer)
        self.training.note_gradients(optimizer, parameters)
        self.training.stepped(optimizer)
        self.tell("after_step", optimizer, parameters)
        self._after_any_step()

    def assigning(self, attribute: str, tensor: Tensor, value: object) -> None:
        if attribute == "requires_grad":
            self.tell("setting_requires_grad", tensor, bool(value))
        elif value is None and tensor.is_leaf and tensor.grad is not None:
            self.training.dropping_gradient(tensor)
            self.tell("dropping_gradient", tensor)

    def registering(self, owner: nn.Module, name: str, part: nn.Module | Tensor | None) -> None:
        if isinstance(part, Tensor) and part not in self.training.made:
            self.training.made[part] = capture()
        if part is not None:
            self.tell("registering", owner, name, part)

    def uncaught(self, error: Exception) -> None:
        """A test of values, such as a distribution's, raises outside any operation."""
        frames = [frame for frame, _ in walk_tb(error.__traceback__)][-FRAMES_SEARCHED:]
        values = [value for frame in frames for value in list(frame.f_locals.values())]
        self.tell("raised", error, tensors_in(values))

    def _after_any_step(self) -> None:
        if self.training.steps != self._steps_seen:
            self._steps_seen = self.training.steps
            if self._steps_seen % STEPS_A_VERDICT == 0:
                self.tell("conclude")
            self.hand_in()

    def conclude(self) -> None:
        self.tell("conclude")
        self.hand_in()

    def end(self) -> None:
        if not self._is_stopped:
            self.training.end()
        self.conclude()

    def tally(self) -> Tally:
        return Tally(self.training.steps, tuple(sorted(self._topics)), self._is_stopped)

    def hand_in(self) -> None:
        if self._plan:
            self._plan.set_tally(self.tally())

    def stop_if_over(self) -> None:
        """End the program if it has had its steps."""
        limit = self._plan and self._plan.steps
        if not limit or self.training.steps < limit or is_in_backward():
            return
        if self._is_stopped:
            _end_process()
        self._is_stopped = True
        self._quietly(self.conclude)
        sys.exit(0)


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _end_process() -> None:
    """The program has caught the first exit, and trains on."""
    atexit._run_exitfuncs()
    for stream in sys.stdout, sys.stderr:
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    os._exit(0)
