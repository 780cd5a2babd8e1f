"""The command that traces the run which wrote a log."""

import os
import re
import shlex

from torchlint.knowledge.errors import FREED, MODIFIED
from torchlint.tracebacks.causes import NAN
from torchlint.tracebacks.frames import CheckedFiles, is_installed
from torchlint.tracebacks.log import FAILED_TEST, Log

# The errors that the tracer explains.
TRACED = (
    f"{MODIFIED}|{FREED}|{NAN}|leaf Variable that requires grad|is a view and|view was created in|"
    "CheckpointError|None of the inputs have requires_grad"
)
TEST_HEADING = re.compile(r"(?:^| )_+ (?:ERROR at \w+ of )?([^\W_].*?) _+$")


def how_to_trace(log: Log, files: CheckedFiles) -> str | None:
    if (position := log.find(TRACED)) is None:
        return None
    if log.find(r"Cell In ?\[|<ipython-input-|ipykernel_\d") is not None:
        return "run `%load_ext torchlint`, and then the cells again"
    if test := _failed_test(log, position):
        return f"run: torchlint --run -m pytest {shlex.quote(test)}"
    frames = log.traceback_of(position)
    script = next((frame for frame in frames if not is_installed(frame)), None)
    program = "SCRIPT"
    if script and log.lines[script.position].endswith("<module>"):
        places = files.locate(script)
        path = os.path.relpath(places[0].path) if places else script.path[-1]
        is_module = log.find("in _run_module_as_main") is not None and not _is_torchrun(log)
        dotted = path.removesuffix(".py").removesuffix(f"{os.sep}__main__").replace(os.sep, ".")
        program = f"-m {shlex.quote(dotted)}" if is_module else shlex.quote(path)
    if _is_torchrun(log):
        return f"run: torchlint --run torchrun OPTIONS {program} ARGS"
    return f"run: torchlint --run {program} ARGS  # or: python -m torchlint.trace {program} ARGS"


def _is_torchrun(log: Log) -> bool:
    return log.find(r"^\[rank\d+\]|ChildFailedError") is not None


def _failed_test(log: Log, position: int) -> str | None:
    """pytest's name for the test that has the error at this position."""
    if own := FAILED_TEST.search(log.lines[position]):
        return own[1]
    headings = ((at, TEST_HEADING.search(log.lines[at])) for at in reversed(range(position)))
    start, heading = next(((at, found[1]) for at, found in headings if found), (position, ""))
    name, bracket, case = heading.partition("[")
    ending = f"::{name.replace('.', '::')}{bracket}{case}"
    listed = (found[1] for found in map(FAILED_TEST.search, log.lines) if found)
    paths = ("/".join(frame.path) for frame in log.frames if frame.position > start)
    tests = [test for test in listed if test.endswith(ending)] or [path + ending for path in paths]
    return tests[0] if tests and "test" in name.lower() else None
