"""What the interpreter records about devices and dtypes."""

from dataclasses import dataclass

from torchlint.analysis.model.events import Event
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.placement import Placement
from torchlint.analysis.model.values import GraphNode, Tensor, Value


@dataclass(slots=True, eq=False, repr=False)
class Mixture(Event):
    """An operator gets operands that it refuses if their devices, or their dtypes, differ."""

    kind: str  # "device" or "dtype"
    operation: str
    fixed: Placement  # of the one that does not follow the model
    other: Tensor


@dataclass(slots=True, eq=False, repr=False)
class Conversion(Event):
    """A tensor becomes a NumPy array."""

    value: Value
    placement: Placement
    node: GraphNode | None
    tracked: Guard  # it requires grad, and grad is on
