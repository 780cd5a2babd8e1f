"""Starting and ending a trace. A process has one at a time."""

import multiprocessing.util
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from torchlint.trace.plan import Plan
from torchlint.trace.reporter import Reporter, say
from torchlint.trace.settings import default_codes
from torchlint.trace.summary import summarize

if TYPE_CHECKING:
    from torchlint.trace.mode import Mode


class Session:
    def __init__(self, plan: Plan | None) -> None:
        self.reporter = Reporter(plan)
        self._plan = plan
        self._codes = plan.codes if plan else default_codes()
        self._mode: Mode | None = None

    def start(self, undo: ExitStack) -> None:
        from torchlint.trace.callers import drop_stand_ins
        from torchlint.trace.compiler import hide_from_compiler
        from torchlint.trace.identity import drop_all_notes
        from torchlint.trace.interception import intercepted
        from torchlint.trace.observer import Observer
        from torchlint.trace.probe import blind_spots

        hide_from_compiler(Observer.quietly)
        undo.callback(drop_all_notes)
        undo.callback(drop_stand_ins)
        observer = Observer(self.reporter, self._codes, self._plan)
        self._mode = undo.enter_context(intercepted(observer))
        for warning in blind_spots(self._mode):
            say(warning)
        observer.watch.hand_in()
        undo.callback(observer.quietly, observer.watch.end)
        multiprocessing.util.register_after_fork(self, Session._after_fork)

    def conclude(self) -> None:
        if self._mode:
            self._mode.observer.quietly(self._mode.observer.watch.conclude)

    def explain(self, error: BaseException | None) -> None:
        """Look into an error that the program has not caught."""
        if self._mode and isinstance(error, Exception):
            self._mode.observer.quietly(self._mode.observer.watch.uncaught, error)

    def summary(self) -> list[str]:
        tallies = [self._mode.observer.watch.tally()] if self._mode else []
        found = [
            replace(r, location=self.reporter.shown(r.location)) for r in self.reporter.reports
        ]
        return summarize(tallies, found, self._codes)

    def _after_fork(self) -> None:
        from torchlint.trace.stacks import is_in_data_loader

        if not self._mode or not self._mode.is_on:
            return
        self._mode.is_on = not is_in_data_loader()
        training = self._mode.observer.watch.training
        inherited = training.steps

        def at_end() -> None:
            if training.steps > inherited:
                self.conclude()

        # Such a process runs no exit handlers.
        multiprocessing.util.Finalize(None, at_end, exitpriority=0)


_running: list[Session] = []


@contextmanager
def session(plan: Plan | None = None) -> Iterator[Session]:
    with ExitStack() as undo:
        if _running:
            undo.callback(_running[0].conclude)
        else:
            _running.append(Session(plan))
            undo.callback(_running.clear)
            try:
                _running[0].start(undo)
            except Exception as error:
                # With a torch that lacks something, the program runs untraced.
                _running[0].reporter.apologise(error)
        running = _running[0]
        try:
            yield running
        except Exception as error:
            running.explain(error)
            raise
