"""`next(self.parameters())` below a DataParallel, which works on one device and fails on two."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType

from torch import nn

from torchlint.trace import summary
from torchlint.trace.checks.check import Check
from torchlint.trace.findings import Finding
from torchlint.trace.stacks import TORCH, capture

HANDLERS = {"StopIteration", "Exception", "BaseException"}


class FirstParameter(Check):
    topic = summary.REPLICAS

    def entering_parameters(self, wrapper: nn.Module, frame: FrameType) -> None:
        callers = list(_up_to_wrapper(frame))
        if not callers or callers[0].f_code.co_filename.startswith(TORCH):
            return
        if not _takes_first(callers[0]):
            return
        owner = frame.f_locals.get("self")
        if any(part is owner for part in wrapper.module.modules()):
            if not any(
                _is_handled(f) for f in callers if not f.f_code.co_filename.startswith(TORCH)
            ):
                message = (
                    f"`next` takes the first parameter of `{type(owner).__name__}` below a "
                    "DataParallel, whose replicas have none, so this will raise on several GPUs; "
                    "read a layer's weight instead"
                )
                self.report(Finding("TL301", message, capture(callers[0]), is_reached=False))


def _up_to_wrapper(frame: FrameType) -> Iterator[FrameType]:
    caller = frame.f_back
    while caller and not caller.f_code.co_filename.endswith("data_parallel.py"):
        yield caller
        caller = caller.f_back


def _takes_first(frame: FrameType) -> bool:
    """Whether the frame is in a `next` without a default."""
    return any(
        isinstance(node, ast.Call) and ast.unparse(node.func) == "next" and len(node.args) == 1
        for node in _around(frame.f_code.co_filename, frame.f_lineno)
    )


def _is_handled(frame: FrameType) -> bool:
    return any(
        isinstance(node, ast.Try)
        and frame.f_lineno <= (node.body[-1].end_lineno or 0)
        and any(map(_catches_the_end, node.handlers))
        for node in _around(frame.f_code.co_filename, frame.f_lineno)
    )


def _catches_the_end(handler: ast.ExceptHandler) -> bool:
    names = ast.walk(handler.type) if handler.type else ()
    return not handler.type or any(getattr(name, "id", "") in HANDLERS for name in names)


@lru_cache(maxsize=64)
def _around(path: str, line: int) -> list[ast.AST]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return []
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Try))
    return [node for node in found if node.lineno <= line <= (node.end_lineno or 0)]
