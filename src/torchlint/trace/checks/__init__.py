"""The checks for faults that raise no error."""

from collections.abc import Collection

from torchlint.trace.checks.broadcasts import Broadcasts
from torchlint.trace.checks.check import Check, Context
from torchlint.trace.checks.loads import LooseLoads
from torchlint.trace.checks.logits import SquashedLogits
from torchlint.trace.checks.modes import EvaluationInTrainMode, TrainingInEvalMode
from torchlint.trace.checks.non_finite import NonFinite
from torchlint.trace.checks.replicas import FirstParameter
from torchlint.trace.checks.unstepped import Unstepped
from torchlint.trace.checks.unused import Unused
from torchlint.trace.checks.zeroing import NeverZeroed, ZeroedTooEarly

CHECKS: tuple[type[Check], ...] = (
    Unstepped,
    NeverZeroed,
    ZeroedTooEarly,
    Broadcasts,
    NonFinite,
    EvaluationInTrainMode,
    TrainingInEvalMode,
    SquashedLogits,
    LooseLoads,
    FirstParameter,
    Unused,
)


def selected_checks(codes: Collection[str], context: Context) -> list[Check]:
    return [check(context) for check in CHECKS if check.topic.is_among(codes)]
