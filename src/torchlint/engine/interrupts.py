"""The signals that end a run, and holding them back while a step must not be cut in two."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

# From the keyboard, a closed terminal, a cancelled job, or a cluster's scheduler.
_NAMES = ("SIGINT", "SIGQUIT", "SIGBREAK", "SIGHUP", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
ENDING_SIGNALS = tuple(number for number in signal.Signals if number.name in _NAMES)


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """A process that is started meanwhile defers them too, until it calls `leave_to_parent`."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def leave_to_parent() -> None:
    """Ctrl-C reaches every process, and the parent answers for all. Other signals just kill."""
    for number in ENDING_SIGNALS:
        is_ignored = number == signal.SIGINT or signal.getsignal(number) == signal.SIG_IGN
        signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
