"""What a log's errors mean: the rules that can cause them, and what they prove about the run."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from torchlint.core.environment import Version
from torchlint.core.settings import Settings
from torchlint.engine.selection import UNCHECKED_FILES
from torchlint.knowledge.parallelism import DATA_PARALLEL
from torchlint.knowledge.placement import DEVICES
from torchlint.rules.registry import RULES
from torchlint.tracebacks import causes
from torchlint.tracebacks.log import HEADER, Frame, Log

NOT_A_TENSOR = "save_for_backward can only save variables"
EMPTY_PARAMETER_LIST = r"nn\.Parameter(List|Dict) is being used with DataParallel"
FORWARD_CALL = "Traceback of forward call that caused the error"
REPLICA = r"in replica \d+ on device|Caught \w+ in replica|is being used with DataParallel"
REPLICA_FILES = {("parallel", "data_parallel.py"), ("parallel", "parallel_apply.py")}
# Where an error repeats a name from the source.
NAMES = (
    r"Unexpected keyword arguments: ([\w,]+)",
    r"unexpected keyword argument '(\w+)'",
    r"has no attribute '(\w+)'",
    r"Parameters which did not receive grad for rank \d+: ([\w., ]+)",
    r"with name ([\w.]+) has been marked as ready twice",
)
INDICES = (
    r"Parameter indices which did not receive grad for rank \d+:((?: \d{1,6}\b)+)",
    r"Parameter at index (\d{1,6}) has been marked as ready twice",
)
RULE_PATTERNS = {pattern for rule in RULES.values() for pattern in rule.errors}
CAUSES = causes.AT_THE_LINE | causes.DELAYED | causes.OUTSIDE_SOURCE
# All that is ever looked for in a log.
PATTERNS = {*RULE_PATTERNS, *CAUSES, *causes.ECHOES, *NAMES, *INDICES, FORWARD_CALL, REPLICA}


class Advice(NamedTuple):
    error: str  # the log's line
    text: str
    is_outside_source: bool


@dataclass(frozen=True, slots=True)
class Diagnosis:
    # The log's lines that rules know, and those rules.
    errors: tuple[str, ...]
    codes: frozenset[str]
    # The line of the log near which the most telling frames are.
    position: int
    # Where anomaly detection says that the failing operation ran, the outermost first.
    forward_call: tuple[Frame, ...]
    advice: tuple[Advice, ...]
    # The error that the program failed with, if nothing knows it.
    unknown: str | None
    # The position of an error whose innermost frame is worth naming.
    raised: int | None
    # What the errors name: words of the source, and places in the order of `parameters()`.
    names: frozenset[str]
    indices: tuple[int, ...]
    old_torch: Version | None
    uses_data_parallel: bool

    def narrow(self, settings: Settings) -> Settings:
        """The error did happen, so a finding counts even if the project has silenced it."""
        unchecked = {code for code in settings.codes if code.startswith(UNCHECKED_FILES)}
        return replace(
            settings,
            codes=self.codes | unchecked,
            target_torch=self.old_torch or settings.target_torch,
            proven_subjects=(DATA_PARALLEL if self.uses_data_parallel else DEVICES,),
            ignore_noqa=True,
        )


def diagnose(log: Log) -> Diagnosis:
    known = {pattern: at for pattern in RULE_PATTERNS if (at := log.find(pattern)) is not None}
    usual = {pattern: at for pattern in CAUSES if (at := log.find(pattern)) is not None}
    positions = sorted(set(known.values()))
    advice = [
        Advice(log.lines[at], CAUSES[pattern], pattern in causes.OUTSIDE_SOURCE)
        for pattern, at in usual.items()
    ]
    root = _root_error(log)
    recognised = [*positions, *usual.values()]
    if root is None and not recognised:
        advice = _echoes(log)
    is_unknown = root is not None and not any(_is_part_of(log, at, root) for at in recognised)
    at_the_line = [at for pattern, at in usual.items() if pattern in causes.AT_THE_LINE]
    forward_call = _forward_call(log)
    return Diagnosis(
        errors=tuple(dict.fromkeys(log.lines[at] for at in positions)),
        codes=frozenset(code for code, rule in RULES.items() if known.keys() & rule.errors),
        position=forward_call[-1].position if forward_call else max(positions, default=0),
        forward_call=forward_call,
        advice=tuple(advice),
        unknown=log.lines[root] if root is not None and is_unknown else None,
        raised=root if is_unknown else max(at_the_line, default=root if not usual else None),
        names=frozenset(_captured(log, NAMES, r"[^\W\d]\w*")) - {"weight", "bias"},
        indices=tuple(map(int, _captured(log, INDICES, r"\d+"))),
        old_torch=_old_torch(log),
        uses_data_parallel=log.find(REPLICA) is not None
        or any(frame.path[-2:] in REPLICA_FILES for frame in log.frames),
    )


def _root_error(log: Log) -> int | None:
    """The last error that is no echo, where it was first raised: a pool raises it again."""
    own = [at for at in log.errors if not any(re.search(e, log.lines[at]) for e in causes.ECHOES)]
    if not own:
        return None
    # pytest ends with the bare name.
    last = log.lines[own[-1]]
    alike = [at for at in own if last in (log.lines[at], log.lines[at].partition(":")[0])]
    return next((at for at in alike if log.traceback_of(at)), alike[-1])


def _is_part_of(log: Log, position: int, error: int) -> bool:
    """Whether a line belongs to an error's message, or to the same error told again."""
    own = max((at for at in log.errors if at <= position), default=None)
    name = log.lines[error].partition(":")[0]
    return own is not None and (
        log.lines[own] == log.lines[error] or log.lines[own].startswith(f"{name}: Caught ")
    )


def _echoes(log: Log) -> list[Advice]:
    found = ((log.find(pattern), text) for pattern, text in causes.ECHOES.items())
    return [Advice(log.lines[at], text, False) for at, text in found if at is not None]


def _captured(log: Log, patterns: tuple[str, ...], item: str) -> list[str]:
    matches = filter(None, map(log.search, patterns))
    return [found for match, _ in matches for found in re.findall(item, match[1])]


def _forward_call(log: Log) -> tuple[Frame, ...]:
    start = log.find(FORWARD_CALL)
    if start is None:
        return ()
    ends = ("Triggered internally", "Previous calculation was induced", HEADER)
    below = enumerate(log.lines[start + 1 :], start + 1)
    end = next((at for at, line in below if any(end in line for end in ends)), len(log.lines))
    return tuple(frame for frame in log.frames if start < frame.position < end)


def _old_torch(log: Log) -> Version | None:
    if (position := log.find(NOT_A_TENSOR)) is not None:
        # On any torch, a custom Function can raise this too.
        above = [frame for frame in log.frames if frame.position < position]
        if not above or above[-1].path[-1] == "checkpoint.py" or "checkpoint(" in above[-1].quote:
            return 1, 8
    return (1, 9) if log.find(EMPTY_PARAMETER_LIST) is not None else None
