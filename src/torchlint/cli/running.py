"""`--run`: tracing a program in a process of its own, and reporting what that finds."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from torchlint.cli.printing import check_output_file, print_findings, print_notes
from torchlint.cli.request import Request
from torchlint.core.diagnostics import Diagnostic
from torchlint.core.settings import ConfigurationError
from torchlint.engine.configuration import Configurations
from torchlint.engine.reports import Report
from torchlint.engine.tracing import report_of, settings_of_program
from torchlint.project.installed import likely_prefixes, site_folders
from torchlint.project.layout import holds
from torchlint.trace.plan import Plan
from torchlint.trace.settings import codes_to_trace
from torchlint.trace.summary import summarize

POLL_SECONDS = 1
# How long the rest of a program may take to end, once a process of it has had its steps.
GRACE_SECONDS = 30
INTERPRETERS = "bin/python", "bin/python3", "Scripts/python.exe", "python.exe"
# A scheduler sends these to the first process alone. A terminal sends Ctrl-C to all.
FORWARDED = "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"


def run_program(request: Request) -> tuple[int, bool]:
    """The program's own exit status, and whether there are findings."""
    if not request.paths:
        raise ConfigurationError("--run needs a script, or -m and a module")
    check_output_file(request, [])
    configurations = Configurations(request.options, request.config)
    program = os.path.abspath(request.paths[0])
    settings = settings_of_program(configurations, program)
    command = [_interpreter(settings.python, program), "-m", "torchlint.trace", *request.paths]
    is_for_people = request.format_name in (None, "concise", "full")
    is_live = is_for_people and not request.statistics and not request.output_file
    # Standard output is then the findings' alone.
    output = None if is_live or request.output_file else sys.stderr
    reports: dict[object, Report] = {}

    def collect(findings: list[Diagnostic]) -> None:
        for finding in findings:
            if (key := (finding.code, finding.location)) not in reports:
                reports[key] = report_of(finding, configurations)
                if is_live:
                    print_findings([reports[key]], request)

    with tempfile.TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True) as folder:
        plan = Plan(folder, codes_to_trace(settings), request.steps, prints=False)
        with (
            subprocess.Popen(command, env=os.environ | plan.variables(), stdout=output) as process,
            _signals_passed_to(process),
        ):
            # A finding waits for one poll, so that it does not land inside its error's traceback.
            waiting: list[Diagnostic] = []
            for _ in _while_running(process, plan):
                collect(waiting)
                waiting = plan.findings()
        collect(plan.findings())
        tallies = plan.tallies()
    found = [report for report in reports.values() if report.diagnostics]
    if not is_live:
        print_findings(found, request)
    if tallies or not process.returncode:
        print_notes(summarize(tallies, [report.diagnostics[0] for report in found], plan.codes))
    # A program that was cut short may well stumble on its way out.
    status = 0 if any(tally.is_stopped for tally in tallies) else process.returncode
    return 128 - status if status < 0 else status, bool(found)


def _interpreter(named: str | None, program: str) -> str:
    """The named one, or else the first with torch: torchlint's own, the active one, or .venv."""
    if named and not os.path.isdir(named):
        return named
    prefixes = [named] if named else [sys.prefix, *likely_prefixes(os.path.dirname(program))]
    prefix = next(filter(_has_torch, prefixes), prefixes[0])
    if prefix == sys.prefix:
        return sys.executable
    paths = (os.path.join(prefix, name) for name in INTERPRETERS)
    if path := next(filter(os.path.isfile, paths), None):
        return path
    raise ConfigurationError(f"--python: found no interpreter in {prefix}")


def _has_torch(prefix: str) -> bool:
    return any(holds(site, "torch") for site in site_folders(prefix))


def _while_running(process: "subprocess.Popen[bytes]", plan: Plan) -> Iterator[None]:
    deadline = None
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
            return
        yield
        if deadline is None and any(tally.is_stopped for tally in plan.tallies()):
            deadline = time.monotonic() + GRACE_SECONDS
        elif deadline and time.monotonic() > deadline:
            # Such as a launcher that waits for its workers' results.
            process.kill() if time.monotonic() > deadline + GRACE_SECONDS else process.terminate()


@contextmanager
def _signals_passed_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    numbers = [getattr(signal, name) for name in FORWARDED if hasattr(signal, name)]
    usual = {n: signal.signal(n, lambda number, _: process.send_signal(number)) for n in numbers}
    usual[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
