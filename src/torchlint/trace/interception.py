"""Everything that the tracer changes in torch and in Python, and how it is undone.

A function mode sees each operation. It does not see custom Functions, checkpoints or other
threads, and it is off while backward runs, so those are wrapped.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import torch
import torch.utils.checkpoint
from torch import nn, overrides
from torch.autograd.function import BackwardCFunction, _SingleLevelFunction
from torch.overrides import TorchFunctionMode

from torchlint.trace.compiler import compilation, is_being_compiled
from torchlint.trace.ledger import SEGMENT
from torchlint.trace.observer import Observer
from torchlint.trace.segments import Kind
from torchlint.trace.stacks import capture

# These neither write nor make a tensor, and they are most of the calls.
QUESTIONS = {"__bool__", "__hash__", "__len__", "dim", "item", "numel", "size", "stride"}
# These leave their fused inference kernel, whose results differ, when a function mode is on.
FAST_PATHS = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
ABSENT = object()


class Mode(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.observer = observer
        # A thread or a graph may still call in after the trace has ended.
        self.is_on = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_being_compiled():
            return func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in QUESTIONS or not self.is_on or compilation():
            return func(*args, **kwargs) if kwargs else func(*args)
        if name == "__get__":
            value = func(*args)
            if getattr(func.__self__, "__name__", "") == "data":
                self.observer.ledger.unchecked[value] = True
            return value
        if name == "__set__":
            func(*args)
            if getattr(func.__self__, "__name__", "") == "requires_grad" and args[1]:
                self.observer.operation("requires_grad_", lambda tensor: tensor, args[:1], {})
            return None
        return self.observer.operation(name, func, args, kwargs or {})

    def is_idle(self) -> bool:
        return is_being_compiled() or not self.is_on or compilation() is not None

    @contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        """On or off in this thread, wherever it lies among the program's own modes."""
        was_on = self._switch(on)
        try:
            yield
        finally:
            self._switch(was_on)

    def _switch(self, on: bool) -> bool:
        modes = overrides._get_current_function_mode_stack()
        was_on = self in modes
        if on and not was_on:
            torch._C._push_on_torch_function_stack(self)
        elif was_on and not on:
            above = modes[modes.index(self) + 1 :]
            for _ in range(len(above) + 1):
                torch._C._pop_torch_function_stack()
            for mode in above:
                torch._C._push_on_torch_function_stack(mode)
        return was_on


class Engine:
    """Stands in for the autograd engine, through which every backward and `grad` goes."""

    def __init__(self, engine: Any, mode: Mode) -> None:
        self._engine, self._mode = engine, mode

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        run = partial(self._engine.run_backward, *args, **kwargs)
        if is_being_compiled() or not self._mode.is_on or len(args) < 3:
            return run()
        if compilation():
            return self._mode.observer.compilers_backward(run)
        outputs, _, keeps_graph = args[:3]
        with self._mode.switched(on=True):
            return self._mode.observer.backward(run, outputs, keeps_graph)


@contextmanager
def intercepted(observer: Observer) -> Iterator[None]:
    mode = Mode(observer)
    with ExitStack() as undo:
        undo.callback(setattr, mode, "is_on", False)
        for owner, name, replacement in _replacements(mode):
            undo.callback(_restore, owner, name, replacement, vars(owner).get(name, ABSENT))
            setattr(owner, name, replacement)
        with mode.switched(on=True):
            yield


def _restore(owner: object, name: str, replacement: object, original: object) -> None:
    # If another library has wrapped it since, it stays, and passes calls on.
    if vars(owner).get(name) is replacement:
        if original is ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def _replacements(mode: Mode) -> Iterator[tuple[object, str, object]]:
    variable, checkpoint = torch.autograd.Variable, torch.utils.checkpoint
    yield variable, "_execution_engine", Engine(variable._execution_engine, mode)
    # Below `Function.apply`, to which programs keep references and which the compiler recognises.
    yield _SingleLevelFunction, "apply", classmethod(_function_apply(mode))
    yield BackwardCFunction, "apply", _function_backward(mode, BackwardCFunction.apply)
    name = "_checkpoint_without_reentrant_generator"
    yield checkpoint, name, _non_reentrant(mode, getattr(checkpoint, name))
    yield threading.Thread, "run", _thread_run(mode, threading.Thread.run)
    if not _modes_see_indexing():
        yield torch.Tensor, "__setitem__", _setitem(mode, torch.Tensor.__setitem__)
    for layer in FAST_PATHS:
        yield layer, "__call__", _fast_path_call(mode, layer)
    for layer in _layers_with_inplace():
        yield layer, "__init__", _layer_init(mode, layer.__init__)


def _modes_see_indexing() -> bool:
    """They do not in torch 2.1."""

    class Probe(TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, *_: Any, **__: Any) -> None:
            return None

    tensor = torch.zeros(1, device="cpu")
    with Probe():
        return tensor[0] is None


def _setitem(mode: Mode, original: Callable[..., None]) -> Callable[..., None]:
    def setitem(*args: Any) -> None:
        if mode.is_idle():
            return original(*args)
        return mode.observer.operation("__setitem__", original, args, {})

    return setitem


def _function_apply(mode: Mode) -> Callable[..., Any]:
    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        run = super(_SingleLevelFunction, cls).apply
        if mode.is_idle():
            return run(*args, **kwargs)
        observer = mode.observer
        if any(map(callable, args)):
            is_torchs = cls is torch.utils.checkpoint.CheckpointFunction
            kind = Kind.REENTRANT if is_torchs else Kind.CUSTOM
            if segment := observer.quietly(observer.segment, kind, args):
                forward = partial(run, *args, **kwargs)
                run = lambda *_, **__: observer.function_forward(segment, forward, args)  # noqa: E731
        return observer.operation(cls.__name__, run, args, kwargs)

    return apply


def _function_backward(mode: Mode, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def apply(node: Any, *gradients: Any) -> Any:
        observer = mode.observer
        segment = None if mode.is_idle() else observer.quietly(lambda: node.metadata.get(SEGMENT))
        with observer.running(segment, is_recomputation=True) if segment else nullcontext():
            return original(node, *gradients)

    return apply


def _non_reentrant(mode: Mode, original: Callable[..., Any]) -> Callable[..., Any]:
    """torch runs the forward while this generator waits, and recomputes with its `function`."""

    @wraps(original)
    def generator(function: Any, *args: Any, **kwargs: Any) -> Any:
        observer = mode.observer
        arguments = (*args, *kwargs.values())
        kind = Kind.NON_REENTRANT
        segment = None if mode.is_idle() else observer.quietly(observer.segment, kind, arguments)
        if segment is None:
            return (yield from original(function, *args, **kwargs))

        def recompute(*args: Any, **kwargs: Any) -> Any:
            with observer.running(segment, is_recomputation=True):
                return function(*args, **kwargs)

        with observer.running(segment, is_recomputation=False):
            return (yield from original(recompute, *args, **kwargs))

    return generator


def _thread_run(mode: Mode, original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def run(thread: threading.Thread) -> None:
        # torch cannot take a mode from a thread that Python kills at exit.
        with nullcontext() if thread.daemon else mode.switched(on=mode.is_on):
            original(thread)

    return run


def _fast_path_call(mode: Mode, layer: type[nn.Module]) -> Callable[..., Any]:
    def call(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        run = super(layer, module).__call__
        if mode.is_idle() or module.training or _is_learning(module):
            return run(*args, **kwargs)
        with mode.switched(on=False):
            return mode.observer.operation(layer.__name__, run, args, kwargs)

    return call


def _is_learning(module: nn.Module) -> bool:
    # `torch.jit.trace` runs a module with grad and without, and compares the two stacks.
    has_grad = torch.is_grad_enabled() and not torch.jit.is_tracing()
    return has_grad and all(p.requires_grad for p in module.parameters())


def _layers_with_inplace() -> set[Any]:
    layers = [layer for layer in vars(nn).values() if isinstance(layer, type)]
    bases = {base for layer in layers for base in layer.__mro__}
    return {base for base in bases if "inplace" in vars(base).get("__constants__", ())}


def _layer_init(mode: Mode, original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def init(layer: nn.Module, *args: Any, **kwargs: Any) -> None:
        original(layer, *args, **kwargs)
        if not mode.is_idle() and getattr(layer, "inplace", False):
            mode.observer.quietly(lambda: mode.observer.ledger.layers.update({layer: capture()}))

    return init
