"""What a command costs."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# ru_maxrss is in bytes on macOS and in kibibytes elsewhere.
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    cpu: float  # user and system seconds, those of child processes included
    wall: float
    memory: int  # the peak of the largest process, in bytes
    output: bytes


def measure(command: Sequence[str | Path], folder: Path) -> Cost:
    """Exits if the command fails, since a crash would pass for speed. Findings are not failure."""
    # These would turn a cold run warm or a warm one cold.
    unwanted = ("TORCHLINT_", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        complaint = errors.read().decode(errors="replace")
        if process.returncode not in (0, 1) or "Traceback (most recent call last)" in complaint:
            sys.exit(f"{command[0]} failed with status {process.returncode}:\n{complaint}")
        return Cost(
            usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * RSS_UNIT, output.read()
        )
