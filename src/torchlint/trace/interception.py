"""What the tracer changes in torch and in Python, and how that is undone.

A function mode sees each operation. It does not see custom Functions, checkpoints or other
threads, and it is off while backward runs. Where torch has no public hook, those are wrapped.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from typing import Any

import torch
import torch.utils.checkpoint
from torch import nn
from torch.autograd.function import BackwardCFunction, Function, _SingleLevelFunction
from torch.overrides import TorchFunctionMode

from torchlint.trace.compiler import compilation, is_being_compiled
from torchlint.trace.ledger import SEGMENT
from torchlint.trace.mode import Mode
from torchlint.trace.observer import Observer
from torchlint.trace.segments import Kind, Segment
from torchlint.trace.stacks import capture
from torchlint.trace.training_hooks import public_hooks, training_replacements

# pytest leaves these frames out of a traceback.
__tracebackhide__ = True

# These leave their fused inference kernel, whose results differ, when a function mode is on.
FAST_PATHS = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
# torch's name for it from 2.14 on, and before.
GENERATORS = (
    "_checkpoint_without_reentrant_generator_impl",
    "_checkpoint_without_reentrant_generator",
)
ABSENT = object()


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
        inputs = args[4] if len(args) > 4 else kwargs.get("inputs")
        targets = (inputs or None) if kwargs.get("accumulate_grad") else ()
        with self._mode.switched(on=True):
            return self._mode.observer.backward(run, outputs, keeps_graph, targets)


@contextmanager
def intercepted(observer: Observer) -> Iterator[Mode]:
    mode = Mode(observer)
    with ExitStack() as undo:
        undo.callback(setattr, mode, "is_on", False)
        for owner, name, replacement in _replacements(mode):
            undo.callback(_restore, owner, name, replacement, vars(owner).get(name, ABSENT))
            setattr(owner, name, replacement)
        for handle in public_hooks(mode):
            undo.callback(handle.remove)
        with mode.switched(on=True):
            yield mode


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
    # Below `Function.apply`, to which programs keep references. From 2.14 on, that is C++ itself.
    base = _SingleLevelFunction if isinstance(vars(Function)["apply"], classmethod) else Function
    yield base, "apply", classmethod(_function_apply(mode, base))
    yield BackwardCFunction, "apply", _function_backward(mode, BackwardCFunction.apply)
    if name := next((name for name in GENERATORS if hasattr(checkpoint, name)), None):
        yield checkpoint, name, _non_reentrant(mode, getattr(checkpoint, name), name)
    yield from training_replacements(mode)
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
        if is_being_compiled() or mode.is_idle():
            return original(*args)
        return mode.observer.operation("__setitem__", original, args, {})

    return setitem


def _function_apply(mode: Mode, base: Any) -> Callable[..., Any]:
    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        run = super(base, cls).apply
        if is_being_compiled() or mode.is_idle():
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
        if is_being_compiled() or mode.is_idle():
            return original(node, *gradients)
        observer = mode.observer
        segment = observer.quietly(lambda: node.metadata.get(SEGMENT))
        with observer.running(segment, is_recomputation=True) if segment else nullcontext():
            return original(node, *gradients)

    return apply


def _non_reentrant(mode: Mode, original: Callable[..., Any], name: str) -> Callable[..., Any]:
    """torch runs the forward while this generator waits, and recomputes with its `function`."""

    @wraps(original)
    def generator(function: Any, *args: Any, **kwargs: Any) -> Any:
        if is_being_compiled() or mode.is_idle():
            return (yield from original(function, *args, **kwargs))
        observer = mode.observer

        def begin() -> Segment | None:
            given, named = args[:2] if name == GENERATORS[0] else (args, kwargs)
            return observer.segment(Kind.NON_REENTRANT, (*given, *named.values()))

        if (segment := observer.quietly(begin)) is None:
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
        if is_being_compiled() or mode.is_idle() or module.training or _is_learning(module):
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
    # The compiler reads all that `init` closes over, and cannot read the mode.
    def note(layer: nn.Module) -> None:
        mode.note(lambda: mode.observer.ledger.layers.__setitem__(layer, capture()))

    @wraps(original)
    def init(layer: nn.Module, *args: Any, **kwargs: Any) -> None:
        original(layer, *args, **kwargs)
        if not is_being_compiled() and getattr(layer, "inplace", False):
            note(layer)

    return init
