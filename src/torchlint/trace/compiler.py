"""Keeping the tracer and `torch.compile` out of each other's way."""

import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch
import torch._guards

# False when it runs, and True when the compiler reads the code that calls it.
is_being_compiled: Callable[[], bool] = (
    getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling
)
_context: Any = torch._guards.TracingContext
# Not None while a compiler or its backend runs the program on stand-ins for its tensors.
compilation: Callable[[], object] = getattr(_context, "try_get", _context.get)


def hide_from_compiler() -> None:
    """After a graph break, the compiler would take the tracer's functions for the program's."""
    frames: Any = torch._C._dynamo.eval_frame
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("torchlint.trace.")]
    for code in {code for module in modules for code in _code_in(module, module.__name__)}:
        if hasattr(frames, "skip_code"):
            frames.skip_code(code)
        else:
            action = frames._FrameAction
            frames.set_code_exec_strategy(
                code, frames._FrameExecStrategy(action.SKIP, action.DEFAULT)
            )


def _code_in(namespace: object, module: str) -> Iterator[CodeType]:
    for value in vars(namespace).values():
        value = getattr(value, "__wrapped__", value) if isinstance(value, FunctionType) else value
        if isinstance(value, FunctionType) and value.__module__ == module:
            yield from _with_nested(value.__code__)
        elif isinstance(value, type) and value.__module__ == module:
            yield from _code_in(value, module)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
