"""How much work one entry may do."""

from torchlint.analysis.model.logic import AMPLE, SCANT, Logic

STEPS = 60_000  # statements
CONJUNCTIONS_PER_STEP = 3
DEEPEST_CALL = 32
RESERVE = 1 / 8  # of what is left, which a caller keeps so that no call can use it all


class Budget:
    """While it is spent, calls are not followed, loops are cut short and guards grow coarse."""

    def __init__(self, logic: Logic, steps: int = STEPS) -> None:
        self._logic, self._work, self._losses = logic, logic.work, logic.losses
        self._steps: float = steps
        self._reason = ""
        self.is_spent = False
        logic.allowance = AMPLE

    def spend(self, steps: int) -> None:
        work = self._logic.work
        self._steps -= steps + (work - self._work) / CONJUNCTIONS_PER_STEP
        self._work = work
        if self._steps < 0:
            self._steps, self._reason = 0, "it runs too much code"
            self.is_spent, self._logic.allowance = True, SCANT

    def allows_call(self, depth: int) -> bool:
        if depth >= DEEPEST_CALL:
            self._reason = self._reason or "its calls nest too deeply"
        return depth < DEEPEST_CALL and not self.is_spent

    def reserve(self) -> float:
        """Set steps aside for the time after a call."""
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
        is_coarse = self._logic.losses > self._losses
        return self._reason or ("its conditions are too intricate" if is_coarse else "")
