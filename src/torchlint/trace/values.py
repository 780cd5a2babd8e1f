"""Reading a tensor's values, where that is safe and the program cannot notice."""

from enum import IntEnum
from math import isfinite

import torch
from torch import Tensor, nn
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack


class Level(IntEnum):
    """The worst value in a tensor."""

    FINITE = 0
    INFINITE = 1
    NAN = 2


FINITE, INFINITE, NAN = Level
PLAIN = Tensor, nn.Parameter
FLOATS = {torch.float32, torch.float16, torch.bfloat16, torch.float64}


def is_readable(tensor: Tensor) -> bool:
    return (
        type(tensor) in PLAIN
        and (tensor.is_cpu or (tensor.is_cuda and not torch.cuda.is_current_stream_capturing()))
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_quantized)
        and (tensor.dtype in FLOATS or not tensor.is_floating_point())
        # A dispatch mode would count, cache or fake the tracer's operations.
        and not (_len_torch_dispatch_stack() or _are_functorch_transforms_active())
        and _has_memory(tensor)
    )


def _has_memory(tensor: Tensor) -> bool:
    """A sharded parameter has a shape but no memory between its uses."""
    try:
        return bool(tensor.numel() and tensor.untyped_storage().nbytes())
    except RuntimeError:  # It is a wrapper.
        return False


def total(tensor: Tensor | None) -> float | None:
    """The sum of a readable floating-point tensor."""
    if tensor is None or tensor.dtype not in FLOATS or not is_readable(tensor):
        return None
    return float((tensor.detach() if tensor.requires_grad else tensor).sum())


def level_of(tensor: Tensor | None) -> Level:
    """What cannot be read counts as finite."""
    if tensor is None or isfinite(total(tensor) or 0):
        return FINITE
    # The sum alone may have overflowed.
    return NAN if tensor.isnan().any() else INFINITE if tensor.isinf().any() else FINITE


def digest(tensor: Tensor | None) -> float | None:
    """A number that changes with the values, also when they are written through `.data`."""
    if tensor is None or tensor.dtype not in FLOATS or not is_readable(tensor):
        return None
    return float(tensor.detach().abs().sum(dtype=torch.float64))


def has_gradient(tensor: Tensor) -> bool:
    """A gradient that cannot be read counts as one that is not all zero."""
    gradient = tensor.grad
    return gradient is not None and (not is_readable(gradient) or bool(gradient.any()))
