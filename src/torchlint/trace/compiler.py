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


def is_autograd_compiled() -> bool:
    """Compiled autograd would compile a hook on a node."""
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    return bool(getattr(module, "compiled_autograd_enabled", False))


def hide_from_compiler(own_work: Callable[..., Any]) -> None:
    """After a graph break, the compiler would take the tracer's functions for the program's."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("torchlint.trace.")]
    for code in [code for module in modules for code in _code_in(module, module.__name__)]:
        skip(code)
    skip(own_work.__code__, with_callees=True)


def skip(code: CodeType, with_callees: bool = False) -> None:
    frames: Any = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        action = frames._FrameAction
        callees = action.SKIP if with_callees else action.DEFAULT
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(action.SKIP, callees))
    else:
        frames.skip_code(code)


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
