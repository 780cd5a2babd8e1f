"""Keywords that torch and torchvision no longer take. A test holds each to the installed ones."""

from functools import cache
from typing import NamedTuple

from torchlint.core.environment import Version


class RemovedKeyword(NamedTuple):
    keyword: str
    # The first release of its own package that raises for it, and the torch that goes with that.
    since: Version
    with_torch: Version
    replacement: str = ""  # a keyword that takes the same values
    note: str = ""


_VERBOSE = RemovedKeyword("verbose", (2, 7), (2, 7), note="print `get_last_lr()` to see the rate")
_RANGE = RemovedKeyword("range", (0, 16), (2, 1), "value_range")
_RESAMPLE = RemovedKeyword("resample", (0, 14), (1, 13), "interpolation")
_FILLCOLOR = RemovedKeyword("fillcolor", (0, 14), (1, 13), "fill")
_SCHEDULERS = (
    *("ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR"),
    *("ExponentialLR", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "OneCycleLR"),
    *("PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR"),
)


@cache
def removed_keywords() -> dict[str, tuple[RemovedKeyword, ...]]:
    """The removed keywords, by the dotted name of what is called."""
    return {
        **{f"torch.optim.lr_scheduler.{name}": (_VERBOSE,) for name in _SCHEDULERS},
        "torchvision.utils.make_grid": (_RANGE,),
        "torchvision.utils.save_image": (_RANGE,),
        "torchvision.transforms.RandomAffine": (_RESAMPLE, _FILLCOLOR),
        "torchvision.transforms.RandomRotation": (_RESAMPLE,),
        "torchvision.transforms.functional.affine": (_RESAMPLE, _FILLCOLOR),
        "torchvision.transforms.functional.rotate": (_RESAMPLE,),
    }
