"""Running a script or a module as Python would, with the tracer on."""

import atexit
import builtins
import os
import runpy
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

from torchlint.core.settings import ConfigurationError
from torchlint.output.text import printable
from torchlint.trace.frames import without_tracer
from torchlint.trace.plan import Plan, inherited_plan
from torchlint.trace.process import follow
from torchlint.trace.reporter import say
from torchlint.trace.settings import default_codes
from torchlint.trace.summary import summarize

USAGE = """\
usage: python -m torchlint.trace [--steps N] SCRIPT [ARGS...]
       python -m torchlint.trace [--steps N] -m MODULE [ARGS...]

Runs the program. Names the line behind an autograd error, and faults that raise no error, on
standard error. --steps ends the program after N training steps."""


def main() -> None:
    words, ranks, steps = sys.argv[1:], [], None
    while words and words[0].startswith(("--local-rank=", "--local_rank=", "--steps")):
        option, has_value, value = (word := words.pop(0)).partition("=")
        if not option.startswith("--steps"):
            # torch.distributed.launch puts its own option before the script's name.
            ranks.append(word)
        else:
            value = value if has_value or not words else words.pop(0)
            if option != "--steps" or not value.isdecimal() or not (steps := int(value)):
                _refuse(USAGE)
    if words[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module or words[is_module].startswith("-"):
        _refuse(USAGE)
    name, *arguments = words[is_module:]
    name = name if is_module else _script(name)
    if find_spec("torch") is None:
        _refuse(
            f"torchlint: tracing needs torch, which is not installed for {sys.executable}; "
            "name its environment with `torchlint --python PATH --run`"
        )
    sys.argv = [name, *ranks, *arguments]
    plan = inherited_plan() or _new_plan("." if is_module else name)
    plan = replace(plan, steps=steps or plan.steps)
    os.environ.update(plan.variables())
    follow(plan)
    _run(name, is_module)


def _script(name: str) -> str:
    """A file, or a command of this environment such as `pytest` or `torchrun`."""
    if os.path.exists(name):
        return name
    command = os.path.join(sysconfig.get_path("scripts"), name)
    if name.startswith("python") or not os.path.isfile(command):
        hint = "; name the script without it" if name in ("python", "python3") else ""
        _refuse(f"torchlint: cannot trace {printable(name)}: there is no such file{hint}")
    return command


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _new_plan(script: str) -> Plan:
    """This process is the first, so it sums up for all."""
    try:
        codes = default_codes(script)
    except ConfigurationError as error:
        _refuse(f"torchlint: error: {printable(str(error))}")
    plan = Plan(tempfile.mkdtemp(prefix="torchlint-"), codes, None, prints=True)
    owner = os.getpid()

    def sum_up() -> None:
        if os.getpid() == owner:
            lines = summarize(plan.tallies(), plan.findings(), plan.codes)
            shutil.rmtree(plan.folder, ignore_errors=True)
            say(*lines)

    atexit.register(sum_up)
    return plan


def _run(name: str, is_module: bool) -> None:
    try:
        if is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            _run_script(name)
    except Exception as error:
        error.__traceback__ = without_tracer(error.__traceback__)
        sys.last_value = error
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(1)


def _run_script(name: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(name))
    if not os.path.isfile(name) or name.endswith((".pyc", ".pyz", ".zip")):
        runpy.run_path(name, run_name="__main__")
        return
    # runpy would leave `__file__` relative, and take `__main__` away before the exit handlers run.
    loader = SourceFileLoader("__main__", os.path.abspath(name))
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__file__=loader.path, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(loader.path), loader.path, "exec"), vars(module))
