"""Running a script or a module as Python would, with the tracer on."""

import atexit
import builtins
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType, TracebackType
from typing import NoReturn

from torchlint.output.text import place
from torchlint.trace import tracing

USAGE = """\
usage: python -m torchlint.trace SCRIPT [ARGS...]
       python -m torchlint.trace -m MODULE [ARGS...]
       torchrun [OPTIONS] -m torchlint.trace SCRIPT [ARGS...]

Runs the program, and names the line behind an autograd error on standard error."""


def main() -> None:
    # torch.distributed.launch puts its own option before the script's name.
    first = next((at for at, word in enumerate(sys.argv) if at and not _is_rank(word)), None)
    words = sys.argv[first:] if first else []
    if words[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module or words[is_module].startswith("-"):
        _refuse(USAGE)
    name, *arguments = words[is_module:]
    if not is_module and not os.path.exists(name):
        _refuse(f"torchlint: cannot trace {name}: there is no such file")
    if find_spec("torch") is None:
        _refuse(f"torchlint: tracing needs torch, which is not installed for {sys.executable}")
    sys.argv = [name, *sys.argv[1:first], *arguments]
    _run(name, is_module)


def _is_rank(word: str) -> bool:
    return word.startswith(("--local-rank=", "--local_rank="))


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _run(name: str, is_module: bool) -> None:
    # Threads and exit handlers outlive the program's last line.
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    started = []
    _after_importing_torch(lambda: started.append(until_exit.enter_context(tracing())))
    try:
        if is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            _run_script(name)
    except Exception as error:
        error.__traceback__ = _without_tracer(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        # A long traceback pushes the report off the screen.
        if started and started[0]:
            last = started[0][-1]
            print(f"torchlint: see {last.code} at {place(last.location)}, above.", file=sys.stderr)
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


def _without_tracer(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback that the program has when it runs alone."""
    kept: list[TracebackType] = []
    while traceback:
        module = traceback.tb_frame.f_globals.get("__name__", "")
        if traceback.tb_frame.f_code.co_name == "handle_torch_function":
            del kept[-1:]  # The function that called it runs again, further down.
        elif module != "runpy" and not module.startswith("torchlint.trace."):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback


def _after_importing_torch(start: Callable[[], None]) -> None:
    """A program may set variables that torch reads on import, such as OMP_NUM_THREADS."""
    if "torch" in sys.modules:
        start()
    else:
        sys.meta_path.insert(0, _TorchFinder(start))


class _TorchFinder(MetaPathFinder):
    def __init__(self, start: Callable[[], None]) -> None:
        self._start = start
        self._is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = find_spec(name)
        finally:
            self._is_searching = False
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def execute_and_start(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self._start()

            loader.exec_module = execute_and_start  # type: ignore[method-assign]
        return spec
