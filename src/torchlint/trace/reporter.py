"""Printing each report once, and keeping the tracer's own failures away from the program."""

import json
import linecache
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from torchlint.core.diagnostics import Diagnostic, Location
from torchlint.output.text import display_path, place, printable
from torchlint.trace.plan import Plan
from torchlint.trace.settings import is_wanted

if TYPE_CHECKING:
    from torchlint.trace.findings import Finding

LINTER_SECONDS = 15
FIXABLE = "TL1", "TL2"


class Reporter:
    def __init__(self, plan: Plan | None) -> None:
        self._plan = plan
        self.name_of_cell: Callable[[str], str | None] = lambda path: None
        self.reports: list[Diagnostic] = []
        self._subjects: set[object] = set()
        self._has_failed = False

    def report(self, finding: "Finding") -> None:
        subject = finding.code, finding.stack.spot, finding.stack.library
        if subject in self._subjects:
            return
        self._subjects.add(subject)
        diagnostic = finding.diagnostic()
        prints = not self._plan or self._plan.prints
        if prints and not is_wanted(diagnostic):
            return
        self.reports.append(diagnostic)
        if self._plan:
            self._plan.add_finding(diagnostic)
        if prints:
            say(*self._lines(diagnostic))
            if diagnostic.code.startswith(FIXABLE) and (advice := fix_advice(diagnostic.location)):
                say(f"  {advice}")

    def _lines(self, diagnostic: Diagnostic) -> Iterator[str]:
        location = diagnostic.location
        yield f"{place(self.shown(location))}: {diagnostic.code} {printable(diagnostic.message)}"
        yield from _source(location)
        for other in diagnostic.related:
            yield f"  {place(self.shown(other.location))}: {printable(other.label)}"
            yield from _source(other.location)

    def shown(self, location: Location) -> Location:
        return replace(location, path=self.name_of_cell(location.path) or location.path)

    def apologise(self, error: Exception) -> None:
        if not self._has_failed:
            self._has_failed = True
            say(
                f"torchlint: the tracer failed ({printable(repr(error))}). "
                "The program is not affected, but a report may be missing."
            )


def fix_advice(location: Location) -> str | None:
    """How to get the linter's fix for this line, if it has one."""
    if not location.path.endswith(".py") or not os.path.isfile(location.path):
        return None
    # Another process, so that the program never shares one with the linter.
    options = ["--no-cache", "--format", "json", "--select", ",".join(FIXABLE), location.path]
    command = [sys.executable, "-m", "torchlint", *options]
    try:
        run = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LINTER_SECONDS
        )
        findings = json.loads(run.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    for found in findings:
        if (
            found["fix"]
            and found["location"]["row"] <= location.line <= found["end_location"]["row"]
        ):
            unsafe = " --unsafe-fixes" if found["fix"]["applicability"] == "unsafe" else ""
            path = printable(shlex.quote(display_path(location.path)))
            return f"To see a fix: torchlint --select {found['code']}{unsafe} --diff {path}"
    return None


def _source(location: Location) -> list[str]:
    text = linecache.getline(location.path, location.line).strip()
    return [f"      {printable(text)}"] if text else []


def say(*lines: str) -> None:
    # One write, so that the reports of several ranks do not mix. The program may have closed it.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write("".join(f"{line}\n" for line in lines))
        sys.stderr.flush()
