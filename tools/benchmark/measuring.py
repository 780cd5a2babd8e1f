"""What commands cost, measured so that a machine whose speed drifts treats them alike."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

# ru_maxrss is in bytes on macOS and in kibibytes elsewhere.
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
# These would turn a cold run warm or a warm one cold, or have installed libraries read.
UNWANTED = ("TORCHLINT_", "PYTHONDONTWRITEBYTECODE", "VIRTUAL_ENV", "CONDA_PREFIX")
VARIABLES = {name: text for name, text in os.environ.items() if not name.startswith(UNWANTED)}


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    folder: Path
    # Seconds that it runs at a time. A slower command gets more, so that all end at about once.
    turn: float = 1.0


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, those of child processes included
    wall: float
    memory: int  # the peak of the largest process, in bytes
    output: bytes
    errors: str


def measure_in_turns(sides: Mapping[str, Command], runs: int = 1) -> list[Cost]:
    """The mean cost of each side over this many runs. Only one side runs at a time."""
    costs: dict[str, list[Cost]] = {label: [] for label in sides}
    paused: dict[str, _Run] = {}
    try:
        while unfinished := [label for label, done in costs.items() if len(done) < runs]:
            for label in unfinished:
                if label not in paused:
                    paused[label] = _Run(sides[label])
                if cost := paused[label].take_turn():
                    costs[label].append(cost)
                    del paused[label]
    finally:
        for run in paused.values():
            run.abandon()
    return [_mean(label, done) for label, done in costs.items()]


def measure(label: str, command: Command, runs: int = 1) -> Cost:
    [cost] = measure_in_turns({label: command}, runs)
    return cost


def _mean(label: str, costs: list[Cost]) -> Cost:
    cpu, wall = fmean(cost.cpu for cost in costs), fmean(cost.wall for cost in costs)
    memory = max(cost.memory for cost in costs)
    figures = f"{cpu:.2f} s CPU, {wall:.2f} s wall, {memory / 1e6:.0f} MB"
    print(f"{label}: {figures} (runs: {len(costs)})", file=sys.stderr)
    return replace(costs[0], cpu=cpu, wall=wall, memory=memory)


class _Run:
    """A command that can be paused, with all its child processes."""

    def __init__(self, command: Command) -> None:
        self._turn = command.turn
        self._logs = tempfile.TemporaryDirectory()
        self._output, self._errors = (Path(self._logs.name, name) for name in ("out", "err"))
        self._wall = 0.0
        with self._output.open("wb") as output, self._errors.open("wb") as errors:
            self._process = subprocess.Popen(
                command.arguments,
                cwd=command.folder,
                env=VARIABLES,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )

    def take_turn(self) -> Cost | None:
        """Its cost, if it has finished. Exits if it failed, since a crash would pass for speed."""
        pause = threading.Timer(self._turn, self._send, [signal.SIGSTOP])
        start = time.perf_counter()
        self._send(signal.SIGCONT)
        pause.start()
        _, status, usage = os.wait4(self._process.pid, os.WUNTRACED)
        self._wall += time.perf_counter() - start
        pause.cancel()
        if os.WIFSTOPPED(status):
            return None
        code = self._process.returncode = os.waitstatus_to_exitcode(status)
        with self._logs:
            output, complaint = self._output.read_bytes(), self._errors.read_text(errors="replace")
        # 1 means findings.
        if code not in (0, 1) or "Traceback (most recent call last)" in complaint:
            sys.exit(f"{self._process.args} failed with status {code}:\n{complaint}")
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(cpu, self._wall, usage.ru_maxrss * RSS_UNIT, output, complaint)

    def abandon(self) -> None:
        self._send(signal.SIGKILL)
        self._process.wait()
        self._logs.cleanup()

    def _send(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)
