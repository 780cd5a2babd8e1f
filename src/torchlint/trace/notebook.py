"""`%load_ext torchlint`: tracing every cell of IPython or Jupyter."""

import atexit
from contextlib import ExitStack
from typing import Any

from torchlint.trace.reporter import say
from torchlint.trace.session import session

_loaded = ExitStack()


def load(shell: Any) -> None:
    unload()
    running = _loaded.enter_context(session())
    running.reporter.name_of_cell = lambda path: _cell(shell, path)

    def after_cell(result: Any) -> None:
        running.explain(getattr(result, "error_in_exec", None))
        running.conclude()

    shell.events.register("post_run_cell", after_cell)
    _loaded.callback(shell.events.unregister, "post_run_cell", after_cell)
    _loaded.callback(lambda: say(*running.summary()))
    atexit.register(unload)


def unload() -> None:
    atexit.unregister(unload)
    _loaded.close()


def _cell(shell: Any, path: str) -> str | None:
    """Jupyter compiles a cell under the name of a temporary file."""
    label = shell.compile.format_code_name(path)
    return label[1] if label else None
