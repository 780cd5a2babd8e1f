"""Calling torch from a frame that reads as the program's own line.

A warning names the frame that called torch, and Python shows it once for that line. With the
tracer's frame there, all warnings would share one line, and filters by module would miss them.
"""

import ast
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from torch.overrides import handle_torch_function

from torchlint.trace.compiler import skip
from torchlint.trace.frames import STAND_IN

CALL_SITES_KEPT = 20_000
HANDLER = handle_torch_function.__code__

# By the address of the caller's code, which each entry keeps alive, and the instruction in it.
_stand_ins: dict[tuple[int, int], tuple[CodeType, CodeType]] = {}


def _template() -> CodeType:
    tree = ast.parse("lambda func, args, kwargs: func(*args, **kwargs)", mode="eval")
    for node in ast.walk(tree):
        # A traceback would underline these columns of the program's line.
        node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
    constants = compile(tree, "", "eval").co_consts
    return next(code for code in constants if isinstance(code, CodeType))


TEMPLATE = _template()


def drop_stand_ins() -> None:
    """Code that the compiler has made must not outlive the compiler's own module."""
    _stand_ins.clear()


def call(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    return func(*args, **kwargs)


def stand_in(frame: FrameType | None) -> Callable[..., Any]:
    """A function like `call`, at the place from which this frame was reached by torch's API."""
    if frame and frame.f_code is HANDLER:
        # Next comes the function that is about to run again, and then its caller.
        frame = frame.f_back and frame.f_back.f_back
    if frame is None:
        return call
    caller = frame.f_code
    key = id(caller), frame.f_lasti
    entry = _stand_ins.get(key)
    if entry is None:
        if len(_stand_ins) >= CALL_SITES_KEPT:
            _stand_ins.clear()
        code = TEMPLATE.replace(
            co_filename=caller.co_filename, co_firstlineno=frame.f_lineno or 1, co_name=STAND_IN
        )
        skip(code)
        entry = _stand_ins[key] = code, caller
    return FunctionType(entry[0], frame.f_globals)
