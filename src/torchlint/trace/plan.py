"""How the processes of one traced command get their orders, and hand in what they saw."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from torchlint.core.diagnostics import Diagnostic, Location, Related
from torchlint.engine.serialization import Codec
from torchlint.trace.summary import Tally

VARIABLE = "TORCHLINT_TRACE"
# Its `sitecustomize` traces each Python that the program starts.
STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


@dataclass(frozen=True, slots=True)
class Plan:
    # Each process writes its findings and its tally there.
    folder: str
    codes: tuple[str, ...]
    steps: int | None
    # Otherwise `torchlint --run` reads the folder, and prints.
    prints: bool

    def variables(self) -> dict[str, str]:
        """What the environment needs so that a Python in it follows this plan."""
        others = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        path = os.pathsep.join(dict.fromkeys([STARTUP, *others]))
        return {VARIABLE: CODEC.dump(self).decode(), "PYTHONPATH": path}

    def add_finding(self, finding: Diagnostic) -> None:
        # The folder goes with the first process, which others may outlive.
        with suppress(OSError), open(self._own("findings"), "ab") as file:
            file.write(CODEC.dump(finding) + b"\n")

    def set_tally(self, tally: Tally) -> None:
        with suppress(OSError):
            self._own("new").write_bytes(CODEC.dump(tally) + b"\n")
            self._own("new").replace(self._own("tally"))

    def findings(self) -> list[Diagnostic]:
        """Each once, however many ranks have found it."""
        found: dict[object, Diagnostic] = {}
        for finding in map(CODEC.load, self._lines("findings")):
            found.setdefault((finding.code, finding.location), finding)
        return list(found.values())

    def tallies(self) -> list[Tally]:
        return list(map(CODEC.load, self._lines("tally")))

    def _own(self, kind: str) -> Path:
        return Path(self.folder, f"{os.getpid()}.{kind}")

    def _lines(self, kind: str) -> Iterator[bytes]:
        for path in sorted(Path(self.folder).glob(f"*.{kind}")):
            # What follows the last line break is still being written.
            yield from path.read_bytes().split(b"\n")[:-1]


CODEC = Codec([Plan, Tally, Diagnostic, Location, Related])


def inherited_plan() -> Plan | None:
    text = os.environ.get(VARIABLE)
    plan: Plan | None = CODEC.load(text.encode()) if text else None
    return plan
