"""Tracing a whole process, from its import of torch to its exit."""

import atexit
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from torchlint.trace.plan import Plan, inherited_plan

# The plan that this process follows is the last.
_plans: list[Plan] = []


def follow_inherited_plan() -> None:
    if plan := inherited_plan():
        follow(plan)


def follow(plan: Plan) -> None:
    _plans.append(plan)
    if len(_plans) > 1:
        return
    # Threads and exit handlers outlive the program's last line.
    until_exit = ExitStack()
    atexit.register(until_exit.close)

    def start() -> None:
        from torchlint.trace.session import session

        running = until_exit.enter_context(session(_plans[-1]))
        until_exit.callback(lambda: running.explain(getattr(sys, "last_value", None)))

    _after_importing_torch(start)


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
