"""Worker processes that can be lost one at a time, which the standard pools do not allow."""

import gc
import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, TypeVar

from torchlint.engine.interrupts import interrupts_deferred, leave_to_parent
from torchlint.engine.stack import on_deep_stack
from torchlint.source.garbage import collection_between_files_only, is_collection_due

Task = TypeVar("Task")
Result = TypeVar("Result")


def start_method() -> str:
    """Forked workers share what is already imported, but forking is safe only on these terms."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


def run_in_workers(
    prepare: Callable[[], Callable[[Task], Result]],
    tasks: Iterable[Task],
    count: int,
    on_death: Callable[[Task, int | None], Result],
) -> Generator[tuple[Task, Result], None, None]:
    """Each task with its result, as they finish. Closing the iterator kills the workers.

    Every worker calls `prepare` once, for the function that it gives its tasks to.
    `on_death` stands in for that function when a worker dies, and is given its exit status.
    """
    pending = deque(tasks)
    busy: dict[Any, _Worker[Task]] = {}
    try:
        while pending or busy:
            while pending and len(busy) < count:
                try:
                    with interrupts_deferred():
                        worker = _Worker[Task](prepare)
                        busy[worker.connection] = worker
                except OSError:
                    count = len(busy)
                else:
                    worker.give(pending.popleft())
            if not busy:
                # The system refuses to start a process.
                perform = prepare()
                yield from ((task, perform(task)) for task in pending)
                return
            for connection in wait(list(busy)):
                worker = busy[connection]
                task = worker.task
                try:
                    result, is_full = worker.connection.recv()
                except (EOFError, OSError):
                    result = on_death(task, busy.pop(worker.connection).stop())
                else:
                    # Ending a process frees its garbage far sooner than the collector would.
                    if pending and not is_full:
                        worker.give(pending.popleft())
                    else:
                        busy.pop(worker.connection).stop()
                yield task, result
    finally:
        for worker in busy.values():
            worker.stop()


class _Worker(Generic[Task]):
    task: Task

    def __init__(self, prepare: Callable[[], object]) -> None:
        context: Any = multiprocessing.get_context(start_method())
        self.connection, its_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(its_end, prepare), daemon=True)
        with its_end, _outside_checked_code():
            self._process.start()

    def give(self, task: Task) -> None:
        self.task = task
        # If the worker has died, the wait for its answer finds out.
        with suppress(OSError):
            self.connection.send(task)

    def stop(self) -> int | None:
        self._process.kill()
        self._process.join()
        self.connection.close()
        status: int | None = self._process.exitcode
        return status


def _serve(connection: Connection, prepare: Callable[[], Callable[[object], object]]) -> None:
    leave_to_parent()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    perform = prepare()
    gc.freeze()

    def serve() -> None:
        while True:
            connection.send((perform(connection.recv()), is_collection_due()))

    with suppress(EOFError, OSError), collection_between_files_only():
        on_deep_stack(serve)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _outside_checked_code() -> Iterator[None]:
    """A spawned Python imports from its working folder first, so a checked signal.py would run."""
    usual = os.getcwd()
    os.chdir(os.path.dirname(os.__file__))
    try:
        yield
    finally:
        os.chdir(usual)
