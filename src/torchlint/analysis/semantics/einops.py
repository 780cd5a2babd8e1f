"""einops' `rearrange`, which gives a view wherever one is possible."""

import re

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Sequence, Tensor, Unknown, Value
from torchlint.analysis.semantics import autograd, layouts, networks, placements, tensors
from torchlint.analysis.semantics.conditions import constant
from torchlint.analysis.semantics.registry import models

_AXIS = r"\w+|\.\.\."
_GROUP = re.compile(rf"\([^()]*\)|{_AXIS}")


@models("einops.rearrange", "einops.einops.rearrange")
def _rearrange(m: Machine, call: Call) -> Value:
    given, pattern = call.get(0, "tensor") or Unknown(), constant(m, call.get(1, "pattern"))
    if type(given) is Sequence or not isinstance(pattern, str) or not tensors.are_tensors(given):
        return networks.opaque_call(m, "einops.rearrange", call.values(), call.place)
    before, _, after = pattern.partition("->")
    return m.spread(given, lambda option: _of_tensor(m, option, before, after, call))


def _of_tensor(m: Machine, value: Value, before: str, after: str, call: Call) -> Tensor:
    base = autograd.known_tensor(value)
    assert base
    old, new = _axes(before), _axes(after)
    is_contiguous = base.is_contiguous and old == new
    if base.swapped == layouts.HEADS and len(old) == len(_GROUP.findall(before)) > 2:
        is_contiguous = [old[0], old[2], old[1], *old[3:]] == new
    merged = [axes for group in _GROUP.findall(after) if len(axes := _axes(group)) > 1]
    if is_contiguous or all(base.is_contiguous and _is_run(axes, old) for axes in merged):
        result = autograd.view(m, base, "rearrange", call.place, is_contiguous)
    else:
        result = autograd.copy_or_alias(m, base, "rearrange", call.place)
    result.placement = placements.with_axes(base, None)
    return result


def _axes(side: str) -> list[str]:
    return [axis for axis in re.findall(_AXIS, side) if axis != "1"]


def _is_run(axes: list[str], order: list[str]) -> bool:
    return any(order[at : at + len(axes)] == axes for at in range(len(order)))
