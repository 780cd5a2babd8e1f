"""`--traceback`: the run that starts from an error."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from torchlint.cli.checking import find_targets, read_stdin, run
from torchlint.cli.printing import print_findings, print_notes
from torchlint.cli.request import STDIN, Request
from torchlint.core.settings import ConfigurationError
from torchlint.output.diagnosis import conclusion, introduction
from torchlint.output.sources import Sources
from torchlint.tracebacks.diagnosis import diagnose
from torchlint.tracebacks.log import read_log
from torchlint.tracebacks.nearness import nearest_first


def trace(log_name: str, request: Request) -> bool:
    """Whether anything was found."""
    targets = find_targets(request)
    log = read_log(_content(log_name))
    diagnosis = diagnose(log)
    print_notes(introduction(diagnosis, log))
    if not diagnosis.codes:
        print_findings([], request)
        return False
    reports = run([replace(t, settings=diagnosis.narrow(t.settings)) for t in targets], request)
    sources = Sources(reports)
    lines_of = cache(lambda path: sources.at(path).lines())
    ranked = nearest_first(reports, log.frames, diagnosis.position, lines_of)
    print_findings(ranked, request)
    print_notes(conclusion(diagnosis, ranked, len(reports)))
    return bool(ranked)


def _content(name: str) -> bytes:
    try:
        return read_stdin() if name == STDIN else Path(name).read_bytes()
    except OSError as error:
        raise ConfigurationError(f"{name}: cannot read the log: {error.strerror}") from error
