"""What there is to go on besides the rules' findings."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.analysis.query.parameter_order import wrapped_parameters
from torchlint.core.diagnostics import Location
from torchlint.engine.reports import Report
from torchlint.knowledge.errors import FREED, MODIFIED
from torchlint.rules.context import Context
from torchlint.tracebacks.diagnosis import Diagnosis
from torchlint.tracebacks.frames import CheckedFiles, is_installed
from torchlint.tracebacks.inspection import ask_nearest
from torchlint.tracebacks.log import Log
from torchlint.tracebacks.nearness import Route

# The errors that the tracer explains, and the ones whose frames end at a blameless `backward()`.
TRACED = (
    f"{MODIFIED}|{FREED}|leaf Variable that requires grad|is a view and|view was created in|"
    "CheckpointError|None of the inputs have requires_grad"
)
IN_BACKWARD = f"{MODIFIED}|{FREED}"
MOST_PARAMETERS = 10


class Raised(NamedTuple):
    location: Location
    source: str


class Parameter(NamedTuple):
    number: int
    name: str
    made: Location


def raised_at(log: Log, diagnosis: Diagnosis, files: CheckedFiles) -> Raised | None:
    """The innermost frame in the checked files, or else outside the installed libraries."""
    if diagnosis.raised is None or re.search(IN_BACKWARD, log.lines[diagnosis.raised]):
        return None
    frames = log.traceback_of(diagnosis.raised)[::-1]
    for frame in frames:
        if places := files.locate(frame):
            return Raised(places[0], files.source(places[0]))
    for frame in frames:
        if not is_installed(frame):
            return Raised(Location("/".join(frame.path), frame.line, 1, frame.line, 1), "")
    return None


def parameters_at(
    indices: Sequence[int], reports: Sequence[Report], route: Route
) -> list[Parameter]:
    """Those of the nearest model under DistributedDataParallel whose order is known that far."""

    def in_file(context: Context) -> Iterator[list[Parameter]]:
        for known in wrapped_parameters(context.timeline):
            yield [
                Parameter(index, name, place.module.source.locate(place.node.start, place.node.end))
                for index, (name, place) in enumerate(known)
                if index in indices
            ]

    # A model further off is another model, even if more is known of it.
    return next(iter(ask_nearest(reports, route, in_file)), [])[:MOST_PARAMETERS] if indices else []


def how_to_trace(log: Log, files: CheckedFiles) -> str | None:
    if (position := log.find(TRACED)) is None:
        return None
    block = "inside `with tracing():` (from torchlint.trace import tracing)"
    if log.find(r"Cell In ?\[|<ipython-input-|ipykernel_\d") is not None:
        return f"run the forward and the backward {block}"
    if log.find("ProcessRaisedException") is not None:
        return f"run the body of the spawned function {block}"
    frames = log.traceback_of(position)
    script = next((frame for frame in frames if not is_installed(frame)), None)
    program = "SCRIPT"
    if script and log.lines[script.position].endswith("<module>"):
        places = files.locate(script)
        path = os.path.relpath(places[0].path) if places else script.path[-1]
        is_module = log.find("in _run_module_as_main") is not None and not _is_torchrun(log)
        dotted = path.removesuffix(".py").removesuffix(f"{os.sep}__main__").replace(os.sep, ".")
        program = f"-m {shlex.quote(dotted)}" if is_module else shlex.quote(path)
    launcher = "torchrun OPTIONS" if _is_torchrun(log) else "python"
    return f"run: {launcher} -m torchlint.trace {program} ARGS"


def _is_torchrun(log: Log) -> bool:
    return log.find(r"^\[rank\d+\]|ChildFailedError") is not None
