"""Where the program is: cheap to note for every operation, and made into lines for a report."""

import linecache
import os
import sys
import sysconfig
from enum import Enum, auto
from functools import cache
from itertools import islice
from traceback import walk_stack
from types import CodeType, FrameType
from typing import NamedTuple

import torch
from torch import nn

from torchlint.core.diagnostics import Location
from torchlint.trace.frames import STAND_IN

TRACER = os.path.join(os.path.dirname(__file__), "")
TORCH = os.path.join(os.path.dirname(torch.__file__), "")
# With the environment's commands, such as `pytest`.
PYTHON = (*(os.path.join(sysconfig.get_path(n), "") for n in ("stdlib", "scripts")), "<frozen ")
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
USER_FRAMES = 4
DATA_LOADER = os.path.join(TORCH, "utils", "data", "dataloader.py")
MODULE_CALL = nn.Module._wrapped_call_impl.__code__

# A code object and the offset of an instruction in it. A frame would keep its tensors alive.
Spot = tuple[CodeType, int]


class Owner(Enum):
    USER = auto()
    LIBRARY = auto()
    PLUMBING = auto()  # Python, and the rest of torch
    OPTIMIZER = auto()
    COMPILER = auto()
    CHECKPOINT = auto()
    TRACER = auto()


USER, LIBRARY, PLUMBING, OPTIMIZER, COMPILER = islice(Owner, 5)


class Stack(NamedTuple):
    user: list[Spot]  # the innermost first
    # The innermost frame of a library other than torch, if the user's code is further out.
    library: Spot | None
    is_in_optimizer: bool
    is_compiled: bool

    @property
    def spot(self) -> Spot | None:
        """Where a report goes."""
        return self.user[0] if self.user else self.library

    @property
    def line(self) -> Spot | None:
        """The line that called torch."""
        return self.library or self.spot


@cache
def owner_of(path: str) -> Owner:
    if path.startswith(TRACER):
        return Owner.TRACER
    if path.startswith("<eval_with_key>"):
        return COMPILER
    if path.startswith(TORCH):
        inside = path.removeprefix(TORCH).replace(os.sep, "/")
        if "aot_autograd" in inside or inside == "_dynamo/convert_frame.py":
            return COMPILER
        special = {"optim/optimizer.py": OPTIMIZER, "utils/checkpoint.py": Owner.CHECKPOINT}
        return special.get(inside, PLUMBING)
    if LIBRARY_FOLDERS.intersection(path.split(os.sep)):
        return LIBRARY
    return PLUMBING if path.startswith(PYTHON) else USER


def capture(frame: FrameType | None = None) -> Stack:
    """The stack from this frame outwards, or from the current one."""
    user: list[Spot] = []
    library = None
    is_in_optimizer = is_compiled = False
    frame = frame or sys._getframe(1)
    while frame:
        code = frame.f_code
        owner = owner_of(code.co_filename)
        if owner is PLUMBING or code.co_name is STAND_IN:
            pass
        elif owner is USER:
            user.append((code, frame.f_lasti))
            if len(user) == USER_FRAMES:
                break
        elif owner is LIBRARY:
            if not user and not library:
                library = code, frame.f_lasti
        elif owner is OPTIMIZER:
            is_in_optimizer = True
        elif owner is COMPILER:
            # What lies further in is generated code.
            user, library, is_compiled = [], None, True
        frame = frame.f_back
    return Stack(user, library, is_in_optimizer, is_compiled)


def spot_in_segment(*, or_in_layer: bool = False) -> Spot | None:
    """The innermost line outside torch that a checkpoint's forward and recomputation share."""
    frame: FrameType | None = sys._getframe(1)
    while frame and owner_of(frame.f_code.co_filename) is Owner.TRACER:
        frame = frame.f_back
    while frame and (owner := owner_of(frame.f_code.co_filename)) is PLUMBING:
        if or_in_layer and frame.f_code.co_name == "forward":
            return frame.f_code, frame.f_lasti
        frame = frame.f_back
    return (frame.f_code, frame.f_lasti) if frame and owner in (USER, LIBRARY) else None


def running_layer() -> object:
    """The layer of torch's whose `forward` made the current call."""
    frame: FrameType | None = sys._getframe(1)
    while frame and owner_of(frame.f_code.co_filename) in (Owner.TRACER, PLUMBING):
        if frame.f_code.co_name == "forward":
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None


class ModuleCall(NamedTuple):
    module: nn.Module
    caller: FrameType | None


def outermost_call() -> ModuleCall | None:
    """Reading frames needs no module hooks, which would change what the compiler does."""
    found = None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code is MODULE_CALL:
            found = frame
        frame = frame.f_back
    return found and ModuleCall(found.f_locals["self"], found.f_back)


def is_in_data_loader() -> bool:
    return any(frame.f_code.co_filename == DATA_LOADER for frame, _ in walk_stack(None))


def locate(spot: Spot) -> Location:
    code, offset = spot
    path = code.co_filename
    if sys.version_info >= (3, 11):
        line, end_line, start, end = next(islice(code.co_positions(), offset // 2, None))
        if line and end_line and start is not None and end is not None:
            column, end_column = _column(path, line, start), _column(path, end_line, end)
            return Location(path, line, column, end_line, end_column)
    lines = (line for first, last, line in code.co_lines() if first <= offset < last)
    number = next(lines, None) or code.co_firstlineno
    text = linecache.getline(path, number).rstrip()
    return Location(path, number, len(text) - len(text.lstrip()) + 1, number, len(text) + 1)


def _column(path: str, line: int, offset: int) -> int:
    """Python counts bytes from 0, and a report counts characters from 1."""
    text = linecache.getline(path, line)
    return (len(text.encode()[:offset].decode(errors="ignore")) if text else offset) + 1
