"""Gradients that are never zeroed, or zeroed before their step.

Both checks read the state of `.grad`, since there are too many ways to spell `zero_grad`.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.optim import Optimizer

from torchlint.trace import summary
from torchlint.trace.backwards import Backward
from torchlint.trace.checks.check import Call, Check, Context
from torchlint.trace.findings import Finding
from torchlint.trace.identity import IdentityMap
from torchlint.trace.naming import describe
from torchlint.trace.stacks import Stack, capture
from torchlint.trace.training import OptimizerFacts
from torchlint.trace.values import digest, has_gradient

ZEROING = {"zero_", "_foreach_zero_"}


@dataclass(slots=True)
class Gradient:
    """One parameter's gradient since its last step."""

    is_added_to: bool = False
    was_reset: bool = False
    # For how many steps running it has been added to and never reset.
    streak: int = 0
    at_step: float | None = None
    weights: float | None = None  # before the step


class NeverZeroed(Check):
    topic = summary.NEVER_ZEROED

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._gradients: IdentityMap[Gradient] = IdentityMap()
        self._backward: Stack | None = None

    def before_backward(self, backward: Backward) -> None:
        for leaf in backward.leaves:
            if (gradient := self._gradients.get(leaf)) and not gradient.was_reset:
                # One that was replaced or scaled down is carried over on purpose.
                is_compared = gradient.streak and not gradient.is_added_to
                is_changed = is_compared and digest(leaf.grad) != gradient.at_step
                gradient.was_reset = bool(is_changed) or not has_gradient(leaf)
                gradient.is_added_to = True
                if not gradient.was_reset:
                    self._backward, gradient.weights = backward.stack, digest(leaf)

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        stale = []
        for parameter in parameters:
            if (gradient := self._gradients.get(parameter)) is None:
                self._gradients[parameter] = Gradient()
            elif gradient.is_added_to:
                # An optimizer that accumulates by itself lets most of its steps pass.
                is_applied = not gradient.was_reset and digest(parameter) != gradient.weights
                gradient.at_step = digest(parameter.grad) if is_applied else None
                gradient.streak = 0 if gradient.at_step is None else gradient.streak + 1
                gradient.is_added_to = gradient.was_reset = False
                if gradient.streak == 2:
                    stale.append(parameter)
        if self.training.optimizers[optimizer].steps == 3:
            self.has_looked()
        if stale:
            message = (
                f"the gradient of {describe(stale)} is never zeroed, so this step applies the sum "
                "over all steps so far; call the optimizer's `zero_grad()` before each backward"
            )
            others = ((self._backward, "this backward adds to it"),)
            self.report(Finding("TL402", message, capture(), others))


@dataclass(slots=True)
class Suspect:
    """An optimizer that has not had a gradient at any step so far."""

    # A backward that gave its parameters gradients since its last step.
    backward: Stack | None = None
    zeroing: Stack | None = None
    empty_steps: int = 0
    finding: Finding | None = None


class ZeroedTooEarly(Check):
    topic = summary.ZEROED_EARLY

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._suspects: dict[OptimizerFacts, Suspect] = {}
        self._is_backward_in_step = False

    def after_backward(self, backward: Backward) -> None:
        self._is_backward_in_step = True
        for leaf in backward.leaves:
            if (facts := self.training.holders.get(leaf)) and not facts.has_had_gradient:
                suspect = self._suspects.setdefault(facts, Suspect())
                if suspect.backward is not backward.stack and has_gradient(leaf):
                    suspect.backward, suspect.zeroing = backward.stack, None

    def dropping_gradient(self, tensor: Tensor) -> None:
        if self._suspects and (facts := self.training.holders.get(tensor)):
            if (suspect := self._suspects.get(facts)) and not suspect.zeroing:
                suspect.zeroing = capture()

    def operation(self, call: Call) -> None:
        if self._suspects and call.name in ZEROING:
            for suspect in list(self._suspects.values()):
                suspect.zeroing = suspect.zeroing or capture()

    def before_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        self._is_backward_in_step = False

    def after_step(self, optimizer: Optimizer, parameters: list[Tensor]) -> None:
        facts = self.training.optimizers[optimizer]
        if facts.steps == 2:
            self.has_looked()
        # Another library's optimizer may run the closure, step and zero, all within its step.
        may_hide = self._is_backward_in_step and not type(optimizer).__module__.startswith("torch.")
        if facts.has_had_gradient or may_hide:
            self._suspects.pop(facts, None)
        elif (suspect := self._suspects.get(facts)) and suspect.backward:
            suspect.empty_steps += 1
            if suspect.empty_steps == 2:
                suspect.finding = _zeroed_early(suspect, parameters)
            suspect.backward = None

    def conclude(self) -> None:
        for suspect in list(self._suspects.values()):
            if suspect.finding:
                self.report(suspect.finding)


def _zeroed_early(suspect: Suspect, parameters: list[Tensor]) -> Finding:
    step = capture()
    message = (
        f"the gradient of {describe(parameters)} is zeroed between the backward and the step, so "
        "the optimizer has nothing to apply; zero before the backward, or after the step"
    )
    others = (suspect.backward, "the backward"), (suspect.zeroing and step, "the step")
    return Finding("TL403", message, suspect.zeroing or step, others)
