"""What a log's errors mean: the rules that can cause them, and what they prove about the run."""

from dataclasses import dataclass, replace

from torchlint.core.environment import Version
from torchlint.core.settings import Settings
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.rules.registry import RULES
from torchlint.tracebacks.log import Log
from torchlint.tracebacks.other_errors import ADVICE

NOT_A_TENSOR = "save_for_backward can only save variables"
EMPTY_PARAMETER_LIST = r"nn\.Parameter(List|Dict) is being used with DataParallel"
FORWARD_CALL = "Traceback of forward call that caused the error"
REPLICA = r"in replica \d+ on device|Caught \w+ in replica|is being used with DataParallel"


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The log's lines that rules know, and those rules.
    errors: tuple[str, ...]
    codes: frozenset[str]
    # The line of the log near which the most telling frames are.
    position: int
    # The log's lines that source cannot explain, each with what to do instead.
    advice: tuple[tuple[str, str], ...]
    old_torch: Version | None
    uses_data_parallel: bool

    def narrow(self, settings: Settings) -> Settings:
        """The error did happen, so a finding counts even if the project has silenced it."""
        unchecked = {code for code in settings.codes if code.startswith(UNCHECKED_FILES)}
        return replace(
            settings,
            codes=self.codes | unchecked,
            target_torch=self.old_torch or settings.target_torch,
            uses_data_parallel=self.uses_data_parallel,
            ignore_noqa=True,
        )


def diagnose(log: Log) -> Diagnosis:
    patterns = {pattern for rule in RULES.values() for pattern in rule.errors}
    known = {pattern: at for pattern in patterns if (at := log.find(pattern)) is not None}
    positions = sorted(set(known.values()))
    return Diagnosis(
        errors=tuple(dict.fromkeys(log.lines[at] for at in positions)),
        codes=frozenset(code for code, rule in RULES.items() if known.keys() & rule.errors),
        position=_forward_call_end(log) or max(positions, default=0),
        advice=tuple(
            (log.lines[at], advice)
            for pattern, advice in ADVICE.items()
            if (at := log.find(pattern)) is not None
        ),
        old_torch=_old_torch(log),
        uses_data_parallel=log.find(REPLICA) is not None,
    )


def _forward_call_end(log: Log) -> int | None:
    """Anomaly detection prints where the failing operation ran, which says more than backward."""
    start = log.find(FORWARD_CALL)
    if start is None:
        return None
    ends = ("Triggered internally", "Traceback (most recent call last)")
    below = enumerate(log.lines[start + 1 :], start + 1)
    return next((at for at, line in below if any(end in line for end in ends)), None)


def _old_torch(log: Log) -> Version | None:
    if (position := log.find(NOT_A_TENSOR)) is not None:
        # On any torch, a custom Function can raise this too.
        above = [frame for frame in log.frames if frame.position < position]
        if not above or above[-1].path[-1] == "checkpoint.py" or "checkpoint(" in above[-1].quote:
            return 1, 8
    return (1, 9) if log.find(EMPTY_PARAMETER_LIST) is not None else None
