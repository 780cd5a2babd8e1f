"""A few numbers from an operation's arguments, by which two runs of it can be compared."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from torchlint.trace.ledger import Ledger, Record
from torchlint.trace.values import is_readable

VALUES = 64
# Kernels differ with the grad mode, and some add in no fixed order.
TOLERANCE = {torch.float16: 0.02, torch.bfloat16: 0.1}
FULL_PRECISION_TOLERANCE = 0.002


class Sample(NamedTuple):
    shape: tuple[int, ...]
    values: list[float]
    tolerance: float
    weights: Record | None

    def is_like(self, other: "Sample") -> bool:
        if self.shape != other.shape:
            return False
        sizes = (abs(value) for value in self.values if abs(value) < float("inf"))
        limit = max(self.tolerance, other.tolerance) * max(sizes, default=0)
        return not any(abs(a - b) > limit for a, b in zip(self.values, other.values, strict=False))


def sample(tensor: Tensor, ledger: Ledger) -> Sample:
    shape = () if tensor.is_nested else tuple(tensor.shape)
    weights = ledger.record(tensor) if isinstance(tensor, nn.Parameter) else None
    if not is_readable(tensor):
        return Sample(shape, [], 0, weights)
    last = tensor.numel() - 1
    picks = sorted({last * step // (VALUES - 1) for step in range(VALUES)})
    values = tensor.detach().take(torch.tensor(picks, device=tensor.device)).tolist()
    # Under autocast, a float32 tensor may have been computed with less.
    is_mixed = torch._C._is_any_autocast_enabled()
    usual = TOLERANCE[torch.bfloat16] if is_mixed else FULL_PRECISION_TOLERANCE
    tolerance = TOLERANCE.get(tensor.dtype, usual) if tensor.is_floating_point() else 0
    return Sample(shape, values, tolerance, weights)


def random_state(tensor: Tensor) -> int | None:
    """A digest of the generator on the tensor's device."""
    if not is_readable(tensor):
        return None
    backend: Any = getattr(torch, tensor.device.type)
    state = torch.get_rng_state() if tensor.is_cpu else backend.get_rng_state(tensor.device)
    return hash(bytes(state.tolist()))
