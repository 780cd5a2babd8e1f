"""Ending a run on a signal as on Ctrl-C: quietly, and only after it has tidied up."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torchlint.engine.interrupts import ENDING_SIGNALS, interrupts_deferred

RETRY_SECONDS = 0.01


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Each raises KeyboardInterrupt. Any but Ctrl-C then ends the process, as it would have."""
    received: list[int] = []
    retries: list[threading.Timer] = []

    def interrupt(number: int, frame: object) -> None:
        # A second signal must not cut the tidying short.
        if not isinstance(sys.exc_info()[1], KeyboardInterrupt):
            received.append(number)
            raise KeyboardInterrupt

    def retry(lost: "sys.UnraisableHookArgs") -> None:
        """Python prints and then drops an exception that lands in a finalizer."""
        if lost.exc_type is not KeyboardInterrupt or not received:
            usual_hook(lost)
            return
        retries.append(threading.Timer(RETRY_SECONDS, os.kill, (os.getpid(), received[0])))
        # The timer's thread inherits this, so the signal goes to the main one.
        with interrupts_deferred():
            retries[-1].start()

    usual_hook, sys.unraisablehook = sys.unraisablehook, retry
    usual = {number: signal.signal(number, interrupt) for number in _heeded()}
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for timer in retries:
            timer.cancel()
        for number, handler in usual.items():
            signal.signal(number, handler)
        if received and received[0] != signal.SIGINT:
            signal.raise_signal(received[0])


def end_at_once_on_signals() -> None:
    """Let signals end the process at once, for when there is nothing to tidy."""
    for number in _heeded():
        signal.signal(number, signal.SIG_DFL)


def _heeded() -> list[signal.Signals]:
    """Not those that the caller has chosen to ignore, as `nohup` does."""
    if threading.current_thread() is not threading.main_thread():
        return []
    return [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
