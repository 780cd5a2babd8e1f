"""A tensor's dtype and device, mostly in terms of the model's or of another tensor's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from torchlint.analysis.model.logic import TRUE, Guard

if TYPE_CHECKING:
    from torchlint.analysis.model.places import Place
    from torchlint.analysis.model.values import Value


@dataclass(slots=True, eq=False, repr=False)
class UnknownDtype:
    """A dtype that the source does not show. Tensors that share this object share the dtype."""

    is_cast: bool = False  # the code asked for it, so it may be that of only some layers
    is_models: bool = False  # without autocast, weights have accepted it or passed it on


# Besides torch's names: "model" is that of the parameters, "default" that of a factory which is
# given none, "autocast" the lower precision, and "wide" float32 or float64.
Dtype: TypeAlias = str | UnknownDtype
# "default" where none was named, "chosen" where the code names one that may be any, and "input"
# for that of an entry's arguments.
Device: TypeAlias = Literal["", "default", "cpu", "accelerator", "chosen", "model", "input"]

INTEGERS = ("bool", "uint8", "int8", "int16", "int32", "int64")
HALVES = ("float16", "bfloat16")
WIDE = ("default", "float32", "wide")
_WIDTHS = {"autocast": 0, "model": 1, "default": 2, "float32": 3, "float64": 4}


class Placement(NamedTuple):
    # When the caller turns on no autocast, the CPU's, and CUDA's.
    dtypes: tuple[Dtype, ...]
    device: Device = ""
    has_axes: bool | None = None  # a tensor without any neither widens a result nor has to move
    # Where each was last decided, by a factory or a cast.
    dtype_from: Place | None = None
    device_from: Place | None = None
    owner: Value | None = None  # the module whose device and dtype "model" stands for
    device_if: Guard = TRUE  # in other runs the device is not known
    is_empty: bool = False  # it has no elements, as a placeholder for absent data has none

    @property
    def is_cast(self) -> bool:
        """Whether the tensor may differ from the others of a float32 model."""
        dtype = self.dtypes[0]
        if self.device_from and self.device != "default":
            return True
        if type(dtype) is UnknownDtype:
            return dtype.is_cast and not dtype.is_models
        return dtype not in ("model", "default", "float32", "wide") and bool(self.dtype_from)

    @property
    def is_left_behind(self) -> bool:
        """Whether the tensor stays on the CPU, although operators want it beside the others."""
        return self.device == "default" and bool(self.has_axes)

    @property
    def is_fixed_wide(self) -> bool:
        """Whether the tensor is float32 or wider, whatever the model is."""
        return self.dtypes[0] in (*WIDE, "float64") and bool(self.dtype_from)

    def dtype(self, mode: int = 0) -> Dtype:
        dtype = self.dtypes[mode]
        is_models = (
            not mode and type(dtype) is UnknownDtype and dtype.is_models and not dtype.is_cast
        )
        return "model" if is_models else dtype


MODES = range(3)


class Autocast(NamedTuple):
    dtype: str  # the lower precision
    mode: int | None  # which of MODES it is, if that is known
    place: Place | None = None


class Region(NamedTuple):
    """What the code has turned on around a place. Without `autocast`, the caller decides."""

    autocast: Autocast | None = None
    inference: Place | None = None
    device: Value | None = None  # of `with torch.device(...)`, which factories then take


NO_REGION = Region()


def always(dtype: Dtype) -> tuple[Dtype, ...]:
    return dtype, dtype, dtype


MODELS = Placement(always("model"), "model")


def covers(wide: Dtype, narrow: Dtype) -> bool:
    """Whether promotion with `narrow` is sure to leave `wide` as it is."""
    if narrow == "bool" or (wide == narrow and wide != "wide"):
        return True
    if narrow == "autocast":
        return wide not in HALVES and wide not in INTEGERS
    if not isinstance(wide, str) or not isinstance(narrow, str):
        return False
    if narrow in INTEGERS:
        return wide == "int64" or wide not in INTEGERS
    least = _WIDTHS.get("default" if wide == "wide" else wide, -1)
    return least >= _WIDTHS.get("default" if narrow in HALVES else narrow, len(_WIDTHS))
