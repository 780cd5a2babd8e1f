"""Watches which dtype and device a sample call gives, and which mixtures it refuses.

Fake tensors stand in for a GPU: they go through CUDA's autocast and torch's check of devices.
"""

import contextlib
import copy
import logging
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode

from tools.operator_table.probe import Subject, tensors_in
from tools.operator_table.samples import Sample, recipes, template
from torchlint.knowledge.operators import Typing

# What becomes of an operand, given its name. All of a layer's own tensors are named WEIGHTS.
Conversion = Callable[[str, Tensor], Tensor]
WEIGHTS = "self.weight"
_LOW = torch.bfloat16
_FAKE = FakeTensorMode()

logging.getLogger("torch._subclasses.fake_tensor").setLevel(logging.CRITICAL)


class _Call:
    """A sample call that can be made with other dtypes, devices and ranks."""

    def __init__(self, subject: Subject, sample: Sample) -> None:
        self.subject, self.sample = subject, sample
        self.operands = {
            name: [template(recipe, sample.rank) for recipe in recipes(value)]
            for name, value in sample.arguments.items()
            if recipes(value)
        }
        if subject.weights:
            self.operands[WEIGHTS] = list(subject.weights.values())
        self.floats = [
            name for name, given in self.operands.items() if given[0].is_floating_point()
        ]

    def attempt(self, convert: Conversion) -> Tensor | Exception | None:
        """Its first result, if that is a tensor."""
        arguments = dict(self.sample.arguments)
        try:
            for name in self.operands.keys() & arguments.keys():
                given = [convert(name, tensor) for tensor in self.operands[name]]
                arguments[name] = tuple(given) if isinstance(arguments[name], tuple) else given[0]
            with _converted(self.subject.module, convert):
                result = self.subject.call(arguments)
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            return error
        return next((tensor for _, tensor in tensors_in(result, "")), None)

    def dtype(self, usual: torch.dtype, **others: torch.dtype) -> torch.dtype | None:
        return getattr(self.attempt(_casting(usual, others, torch.clone)), "dtype", None)

    def refuses(self, name: str, usual: torch.dtype, other: torch.dtype) -> bool:
        return isinstance(self.attempt(_casting(usual, {name: other}, torch.clone)), Exception)


def _casting(
    usual: torch.dtype, others: dict[str, torch.dtype], place: Callable[[Tensor], Tensor]
) -> Conversion:
    return lambda name, tensor: place(
        tensor.to(others.get(name, usual)) if tensor.is_floating_point() else tensor
    )


@contextlib.contextmanager
def _converted(module: torch.nn.Module | None, convert: Conversion) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for part in module.modules() if module else ():
            state = vars(part)
            stack.callback(state.update, copy.copy(state))
            for kind in ("_parameters", "_buffers"):
                state[kind] = {
                    name: tensor if tensor is None else convert(WEIGHTS, tensor)
                    for name, tensor in state[kind].items()
                }
        yield


# oneDNN has bfloat16 kernels on some processors only, and they accept other mixtures.
@torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
def probe_typing(samples: Sequence[tuple[Subject, Sample]]) -> Typing:
    """Dtypes and devices are probed on the sample with the most operands, and axes on all."""
    calls = [_Call(subject, sample) for subject, sample in samples]
    call = max(calls, key=lambda one: sum(t.dim() > 0 for g in one.operands.values() for t in g))
    single = call.dtype(torch.float32)
    double = call.dtype(torch.float64)
    follows: tuple[str, ...] = ()
    if single is None:
        plain = ""
    elif (single, double) == (torch.float32, torch.float64):
        plain, follows = "promoted", _followed(call)
    elif not call.operands and single == torch.float32 and _follows_default(call):
        plain = "default"
    elif not call.floats and any(given[0].dtype == single for given in call.operands.values()):
        plain, follows = "promoted", tuple(call.operands)
    else:
        plain = str(single).removeprefix("torch.") if double in (single, None) else ""
    same_dtype = _same_dtype(call)
    return Typing(
        dtypes=(plain, *(_under_autocast(call, device, plain) for device in ("cpu", "cuda"))),
        follows=follows,
        gives_float=plain == "promoted" and call.dtype(torch.int64) == torch.float32,
        same_dtype=same_dtype,
        # A fake convolution checks no devices, but one kernel reads all of these.
        same_device=tuple(dict.fromkeys((*_same_device(call), *same_dtype))),
        axes=_axes(calls),
    )


def _followed(call: _Call) -> tuple[str, ...]:
    """The operands that can widen the result. Where they may not differ, the first."""
    widening = [
        name for name in call.floats if call.dtype(_LOW, **{name: torch.float32}) == torch.float32
    ]
    exact = [
        name
        for name in call.floats
        if call.dtype(torch.float32, **{name: torch.float64}) == torch.float64
    ]
    return tuple(exact or widening or call.floats[:1])


def _follows_default(call: _Call) -> bool:
    torch.set_default_dtype(torch.float64)  # type: ignore[no-untyped-call]
    try:
        return call.dtype(torch.float32) == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)  # type: ignore[no-untyped-call]


def _same_dtype(call: _Call) -> tuple[str, ...]:
    mixtures = ((torch.float32, torch.float64), (torch.float32, _LOW), (_LOW, torch.float32))
    if len(call.floats) < 2 or call.dtype(_LOW) is None:
        return ()
    strict = [name for name in call.floats if all(call.refuses(name, *pair) for pair in mixtures)]
    return tuple(strict) if len(strict) > 1 else ()


def _under_autocast(call: _Call, device: str, plain: str) -> str:
    if plain != "promoted" or not call.floats:
        return plain
    before = torch.get_autocast_dtype(device)
    torch.set_autocast_dtype(device, _LOW)
    torch.set_autocast_enabled(device, True)
    try:
        wide, narrow = (
            getattr(_attempt_on(call, device, dtype), "dtype", None)
            for dtype in (torch.float32, _LOW)
        )
    finally:
        torch.set_autocast_enabled(device, False)
        torch.set_autocast_dtype(device, before)
        torch.clear_autocast_cache()
    if wide == _LOW:
        return "autocast"
    if narrow == torch.float32:
        return "float32"
    return plain if (wide, narrow) == (torch.float32, _LOW) else ""


def _attempt_on(
    call: _Call, device: str, dtype: torch.dtype, left_behind: str = ""
) -> Tensor | Exception | None:
    if device == "cpu":
        return call.attempt(_casting(dtype, {}, torch.clone))

    def fake(name: str, tensor: Tensor) -> Tensor:
        return torch.empty(
            tensor.shape,
            dtype=dtype if tensor.is_floating_point() else tensor.dtype,
            device="cpu" if name == left_behind else device,
        )

    with _FAKE:
        return call.attempt(fake)


def _same_device(call: _Call) -> tuple[str, ...]:
    names = [name for name, given in call.operands.items() if given[0].dim()]
    if len(names) < 2:
        return tuple(name for name in names if not _mixes_members(call, name))
    outcomes = {name: _attempt_on(call, "cuda", torch.float32, name) for name in names}
    bound = [name for name, outcome in outcomes.items() if "same device" in str(outcome)]
    return tuple(bound or names[:1])


def _mixes_members(call: _Call, name: str) -> bool:
    """Whether the tensors of one list may be on different devices."""
    if name == WEIGHTS or len(call.operands[name]) < 2:
        return False
    devices = iter(["cuda"])

    def fake(_: str, tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=next(devices, "cpu"))

    with _FAKE:
        return isinstance(call.attempt(fake), Tensor)


def _axes(calls: Sequence[_Call]) -> str:
    def lowered(rank: int) -> Conversion:
        def convert(name: str, tensor: Tensor) -> Tensor:
            extra = 0 if name == WEIGHTS else max(tensor.dim() - rank, 0)
            return tensor[(0,) * extra].clone()

        return convert

    seen = {
        (rank > 0 and bool(call.operands), result.dim() > 0)
        for call in calls
        if call.sample.rank == calls[0].sample.rank
        for rank in (0, 1, 9)
        if isinstance(result := call.attempt(lowered(rank)), Tensor)
    }
    results = {has_axes for _, has_axes in seen}
    if results == {True} and _may_drop_an_axis(calls):
        return ""
    if len(results) == 1:
        return "some" if True in results else "none"
    return "same" if seen and all(given == has_axes for given, has_axes in seen) else ""


def _may_drop_an_axis(calls: Sequence[_Call]) -> bool:
    """A vector would lose its only one, although the samples name an axis that it lacks."""
    highest = max(call.sample.rank for call in calls)
    for call in calls:
        if call.sample.rank == highest and len(call.operands) == 1:
            ((first, *_),) = call.operands.values()
            result = call.attempt(lambda _, tensor: tensor.clone())
            if isinstance(result, Tensor) and result.dim() == first.dim() - 1:
                return True
    return False
