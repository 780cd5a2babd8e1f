"""`--traceback`: the run that starts from an error."""

import io
import sys
from dataclasses import replace
from functools import cache
from typing import cast

from torchlint.cli.checking import find_targets, run
from torchlint.cli.printing import print_findings, print_notes
from torchlint.cli.request import STDIN, Request
from torchlint.core.settings import ConfigurationError
from torchlint.engine.reports import Report
from torchlint.knowledge.errors import MODIFIED
from torchlint.output import diagnosis as say
from torchlint.output.sources import Sources
from torchlint.tracebacks import leads
from torchlint.tracebacks.commands import how_to_trace
from torchlint.tracebacks.diagnosis import PATTERNS, diagnose
from torchlint.tracebacks.frames import CheckedFiles
from torchlint.tracebacks.log import Log, read_log
from torchlint.tracebacks.nearness import Route, nearest_first
from torchlint.tracebacks.suspects import find_suspects


def find_cause(log_name: str, request: Request) -> bool:
    """Whether a rule found anything."""
    targets = find_targets(request)
    log = _read(log_name)
    diagnosis = diagnose(log)
    print_notes(say.introduction(diagnosis))
    targets = [replace(target, settings=diagnosis.narrow(target.settings)) for target in targets]
    reports = run(targets, request) if diagnosis.codes else [Report(t, ()) for t in targets]
    sources = Sources(reports)
    lines_of = cache(lambda path: sources.at(path).lines())
    files = CheckedFiles((target.path for target in targets), lines_of, log.frames)
    route = Route(reports, files, log.frames, diagnosis.position)
    parameters = leads.parameters_at(diagnosis.indices, reports, route)
    names = diagnosis.names.union(*(parameter.name.split(".")[:-1] for parameter in parameters))
    ranked = nearest_first(reports, route, files, names)
    print_findings(ranked, request)

    causes = say.possible_causes(ranked)
    print_notes(say.outcome(diagnosis, causes, len(reports)))
    print_notes(say.parameters(parameters))
    print_notes(say.raised(diagnosis, leads.raised_at(log, diagnosis, files)))
    print_notes(say.forward_call(leads.innermost(diagnosis.forward_call, files)))
    print_notes(say.ranks(leads.ranks_at(log, files)))
    print_notes(say.recompiled(leads.recompiled(log, files)))
    if all(map(route.leads_away_from, causes)) and log.find(MODIFIED) is not None:
        print_notes(say.suspects(find_suspects(log, reports, route), files))
    print_notes(say.next_step(causes, how_to_trace(log, files)))
    return bool(ranked)


def _read(name: str) -> Log:
    try:
        if name != STDIN:
            return read_log(open(name, "rb"), PATTERNS)
        piped = sys.stdin.buffer if sys.stdin else io.BytesIO()
        return read_log(io.BufferedReader(cast(io.RawIOBase, piped)), PATTERNS)
    except OSError as error:
        raise ConfigurationError(f"{name}: cannot read the log: {error.strerror}") from error
