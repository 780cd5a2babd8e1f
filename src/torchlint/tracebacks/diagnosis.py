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
REPLICA = r"in replica \d+ on device|Caught \w+ in replica|is being used with DataParallel"


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The log's lines that rules know, and those rules.
    errors: tuple[str, ...]
    codes: frozenset[str]
    # Where the last of them is among the log's lines.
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
        position=max(positions, default=0),
        advice=tuple(
            (log.lines[at], advice)
            for pattern, advice in ADVICE.items()
            if (at := log.find(pattern)) is not None
        ),
        old_torch=_old_torch(log),
        uses_data_parallel=log.find(REPLICA) is not None,
    )


def _old_torch(log: Log) -> Version | None:
    if (position := log.find(NOT_A_TENSOR)) is not None:
        # On any torch, a custom Function can raise this too.
        above = [frame for frame in log.frames if frame.position < position]
        if not above or above[-1].path[-1] == "checkpoint.py" or "checkpoint(" in above[-1].quote:
            return 1, 8
    return (1, 9) if log.find(EMPTY_PARAMETER_LIST) is not None else None
