"""How much work one entry may do, and all the entries of a file together."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf

from torchlint.analysis.model.logic import AMPLE, SCANT, Logic
from torchlint.analysis.model.values import Value
from torchlint.core.cancellation import stop_if_cancelled
from torchlint.ir import nodes

STEPS = 40_000  # statements, for a script
# Any other entry has these whatever the others have used, so that none is left with nothing.
OWN_STEPS = 2_000
SHARED_STEPS = 30_000
# How many of them may go to code in other files, which has entries of its own.
OWN_STEPS_ELSEWHERE = 500
SHARED_STEPS_ELSEWHERE = 6_000
CONJUNCTIONS_PER_STEP = 3
DEEPEST_CALL = 32
RESERVE = 1 / 8  # of what is left, which is kept back so that no call or loop can use it all


@dataclass(slots=True)
class Summary:
    """What the calls of one kind have cost so far, and whether their results need gradients."""

    steps: float = 0
    is_tracked: bool = False
    is_usual: bool = False  # one of them was made while every default held
    has_effects: bool = False  # one of them made a module or trained, though no later code saw it


def _summaries() -> defaultdict[nodes.Function, defaultdict[Hashable, Summary]]:
    return defaultdict(lambda: defaultdict(Summary))


@dataclass(slots=True)
class _Pool:
    """Steps that each entry has, and those of which it may take half of what is left."""

    own: float
    shared: float

    def grant(self) -> float:
        return self.own + self.shared / 2

    def charge(self, used: float) -> None:
        self.shared = max(self.shared - max(used - self.own, 0), 0)


class FileBudget:
    """The steps of a file's classes and functions."""

    def __init__(self) -> None:
        self._steps = _Pool(OWN_STEPS, SHARED_STEPS)
        self._elsewhere = _Pool(OWN_STEPS_ELSEWHERE, SHARED_STEPS_ELSEWHERE)
        self.summaries = _summaries()
        # The steps of each function that has only ever handled plain data and weights.
        self.set_up: defaultdict[nodes.Function, float] = defaultdict(float)

    def grant(self, logic: Logic) -> "Budget":
        return Budget(logic, self._steps.grant(), self._elsewhere.grant())

    def charge(self, budget: "Budget") -> None:
        self._steps.charge(budget.used)
        self._elsewhere.charge(budget.used_elsewhere)


class Budget:
    """While it is spent, calls are not followed, loops are cut short and guards grow coarse."""

    def __init__(self, logic: Logic, steps: float = STEPS, elsewhere: float = inf) -> None:
        self._logic, self._work, self._losses = logic, logic.work, logic.losses
        self._steps, self._elsewhere = steps, elsewhere
        self._reason = ""
        self.used = self.used_elsewhere = 0.0
        self.is_spent = False
        # In other files these two have only their own steps, and none of those that entries share.
        self.is_first_forward = False
        self.only_builds = False  # a function that returns a module, and has made no optimizer
        # The arguments and results of the calls there that it had no steps for.
        self.skipped_elsewhere: list[Value] = []
        self.summaries = _summaries()
        logic.allowance = AMPLE

    def spend(self, steps: int, is_elsewhere: bool) -> None:
        work, cost = self._logic.work, float(steps)
        if work != self._work:
            cost += (work - self._work) / CONJUNCTIONS_PER_STEP
            self._work = work
        self.used += cost
        if is_elsewhere:
            self.used_elsewhere += cost
        self._steps -= cost
        if self._steps < 0:
            self._steps, self._reason = 0, "it runs too much code"
            self.is_spent, self._logic.allowance = True, SCANT

    @property
    def is_spent_elsewhere(self) -> bool:
        has_own_only = self.is_first_forward or self.only_builds
        return self.used_elsewhere > (OWN_STEPS_ELSEWHERE if has_own_only else self._elsewhere)

    def note(self, reason: str) -> None:
        """Count the entry as cut off, because some other limit has left code out."""
        self._reason = self._reason or reason

    def allows_call(self, depth: int) -> bool:
        if depth >= DEEPEST_CALL:
            self.note("its calls nest too deeply")
        return depth < DEEPEST_CALL and not self.is_spent

    def reserve(self) -> float:
        """Set steps aside for the time after a call or a loop."""
        stop_if_cancelled()
        kept = self._steps * RESERVE
        self._steps -= kept
        return kept

    def release(self, kept: float) -> None:
        self._steps += kept
        if self.is_spent and self._steps >= 1:
            self.is_spent, self._logic.allowance = False, AMPLE

    def close(self) -> str:
        """Why precision was lost, if any was."""
        self._logic.allowance = AMPLE
        if self.skipped_elsewhere:
            self.note("it runs too much code of other files")
        is_coarse = self._logic.losses > self._losses
        return self._reason or ("its conditions are too intricate" if is_coarse else "")
