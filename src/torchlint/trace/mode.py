"""The function mode, through which the tracer sees each operation."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import overrides
from torch.overrides import TorchFunctionMode

from torchlint.trace.callers import stand_in
from torchlint.trace.compiler import compilation, is_being_compiled
from torchlint.trace.observer import Observer

# pytest leaves these frames out of a traceback.
__tracebackhide__ = True

# These neither write nor make a tensor, and they are most of the calls.
QUESTIONS = {"__bool__", "__hash__", "__len__", "dim", "item", "numel", "size", "stride"}
# Attributes that are operations.
VIEWS = {"data": "detach", "T": "transpose", "mT": "transpose"}


class Mode(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.observer = observer
        # A thread or a graph may still call in after the trace has ended.
        self.is_on = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_being_compiled():
            return func(*args, **(kwargs or {}))
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        observer, caller = self.observer, stand_in(sys._getframe().f_back)
        if name in QUESTIONS or not self.is_on or compilation():
            return caller(func, args, kwargs)
        if name == "__get__":
            attribute = getattr(func.__self__, "__name__", "")
            if attribute not in VIEWS:
                return caller(func, args, kwargs)
            view = observer.operation(VIEWS[attribute], func, args, kwargs, caller)
            if attribute == "data":
                observer.ledger.unchecked[view] = True
            return view
        if name == "__set__":
            attribute = getattr(func.__self__, "__name__", "")
            if attribute in ("requires_grad", "grad", "_grad"):
                observer.quietly(observer.watch.assigning, attribute, *args)
            caller(func, args, kwargs)
            if attribute == "requires_grad" and args[1]:
                observer.operation("requires_grad_", lambda tensor: tensor, args[:1], {})
            return None
        if name == "requires_grad_":
            value = next(iter((*args[1:], *kwargs.values())), True)
            observer.quietly(observer.watch.assigning, "requires_grad", args[0], value)
        return observer.operation(name, func, args, kwargs, caller)

    def is_idle(self) -> bool:
        """Ask `is_being_compiled()` first, since the compiler cannot always read this object."""
        return not self.is_on or compilation() is not None

    def note(self, event: Callable[..., object], *facts: Any) -> None:
        if not self.is_idle():
            self.observer.quietly(event, *facts)

    @contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        """On or off in this thread. The program's own modes each keep their place."""
        modes = overrides._get_current_function_mode_stack()
        position = modes.index(self) if self in modes else None
        self._move_to((len(modes) if position is None else position) if on else None)
        try:
            yield
        finally:
            self._move_to(position)

    def _move_to(self, position: int | None) -> None:
        modes = overrides._get_current_function_mode_stack()
        wanted = [mode for mode in modes if mode is not self]
        if position is not None:
            wanted.insert(position, self)
        if wanted != modes:
            for _ in modes:
                torch._C._pop_torch_function_stack()
            for mode in wanted:
                torch._C._push_on_torch_function_stack(mode)
