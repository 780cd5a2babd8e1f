"""Telling the tracer's frames from the program's in a traceback."""

import sys
from types import TracebackType

# The name of a frame that the tracer dresses as the program's line.
STAND_IN = sys.intern("<torchlint>")


def without_tracer(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback that the program has when it runs alone."""
    kept: list[TracebackType] = []
    while traceback:
        module = traceback.tb_frame.f_globals.get("__name__") or ""
        function = traceback.tb_frame.f_code.co_name
        if function == "handle_torch_function":
            del kept[-1:]  # The function that called it runs again, further down.
        elif module != "runpy" and not module.startswith("torchlint.trace."):
            if function != STAND_IN:
                kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback
