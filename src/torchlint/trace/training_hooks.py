"""The hooks on optimizers and modules that the checks need."""

import sys
from collections.abc import Callable, Iterator
from functools import wraps
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as modules
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from torchlint.trace.compiler import is_being_compiled
from torchlint.trace.identity import IdentityMap, take_notes
from torchlint.trace.mode import Mode
from torchlint.trace.summary import REPLICAS

PARAMETERS = nn.Module.parameters.__code__, nn.Module.named_parameters.__code__


def public_hooks(mode: Mode) -> Iterator[Any]:
    watch = mode.observer.watch

    def before_step(optimizer: Optimizer, *_: Any) -> None:
        if not is_being_compiled():
            mode.note(watch.before_step, optimizer)

    def after_step(optimizer: Optimizer, *_: Any) -> None:
        if not is_being_compiled():
            mode.note(watch.after_step, optimizer)
            watch.stop_if_over()

    def registering(owner: nn.Module, name: str, part: Any) -> None:
        if not is_being_compiled():
            mode.note(watch.registering, owner, name, part)

    yield register_optimizer_step_pre_hook(before_step)
    yield register_optimizer_step_post_hook(after_step)
    yield modules.register_module_module_registration_hook(registering)
    yield modules.register_module_parameter_registration_hook(registering)


def training_replacements(mode: Mode) -> Iterator[tuple[object, str, object]]:
    """Wrappers for the events to which torch offers no hook."""
    yield Optimizer, "add_param_group", _add_param_group(mode, Optimizer.add_param_group)
    yield nn.Module, "load_state_dict", _load_state_dict(mode, nn.Module.load_state_dict)
    if mode.observer.watch.is_heard("entering_parameters"):
        yield nn.DataParallel, "forward", _parallel_forward(mode, nn.DataParallel.forward)
    if hasattr(torch.utils, "swap_tensors"):
        yield torch.utils, "swap_tensors", _swap_tensors(torch.utils.swap_tensors)


def _add_param_group(mode: Mode, original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def add_param_group(optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        if not is_being_compiled():
            mode.note(mode.observer.watch.optimizer_made, optimizer)

    return add_param_group


def _load_state_dict(mode: Mode, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def load_state_dict(self: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, state_dict, *args, **kwargs)
        if not is_being_compiled():
            mode.note(mode.observer.watch.tell, "loaded", self, state_dict, result)
        return result

    return load_state_dict


def _parallel_forward(mode: Mode, original: Callable[..., Any]) -> Callable[..., Any]:
    """A profile function sees `parameters()` run. It is slow, so it watches one call a mode."""
    watched: IdentityMap[set[bool]] = IdentityMap()

    @wraps(original)
    def forward(self: nn.DataParallel, *args: Any, **kwargs: Any) -> Any:
        if is_being_compiled() or mode.is_idle() or sys.getprofile():
            return original(self, *args, **kwargs)
        if self.training in (seen := watched.get(self) or set()):
            return original(self, *args, **kwargs)
        watched[self] = seen | {self.training}
        watch = mode.observer.watch
        watch.looked_at(REPLICAS)

        def profile(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and any(frame.f_code is code for code in PARAMETERS):
                # A generator is also "called" for each later item, and when it is closed.
                if frame.f_lineno == frame.f_code.co_firstlineno:
                    mode.note(watch.tell, "entering_parameters", self, frame)

        sys.setprofile(profile)
        try:
            return original(self, *args, **kwargs)
        finally:
            sys.setprofile(None)

    return forward


def _swap_tensors(original: Callable[..., None]) -> Callable[..., None]:
    """It refuses a tensor to which there is a weak reference."""

    @wraps(original)
    def swap_tensors(t1: torch.Tensor, t2: torch.Tensor) -> None:
        taken = [(tensor, *note) for tensor in (t1, t2) for note in take_notes(tensor)]
        try:
            original(t1, t2)
        finally:
            for tensor, notes, note in taken:
                notes[tensor] = note

    return swap_tensors
