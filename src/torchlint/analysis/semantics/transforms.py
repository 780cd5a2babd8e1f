"""torchvision's `ToTensor`, and `Compose`, which calls the project's own transforms too."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Partial, Unknown, Value
from torchlint.analysis.semantics import networks, results
from torchlint.analysis.semantics.checkpointing import RUN_IN_ORDER
from torchlint.analysis.semantics.registry import models


@models("torchvision.transforms.Compose", "torchvision.transforms.transforms.Compose")
def _compose(m: Machine, call: Call) -> Value:
    return Partial(m.external(RUN_IN_ORDER), call.of(call.get(0, "transforms") or Unknown()))


_TO_TENSOR = "torchvision.transforms.functional.to_tensor"


@models("torchvision.transforms.ToTensor", "torchvision.transforms.transforms.ToTensor")
def _make_to_tensor(m: Machine, call: Call) -> Value:
    return Partial(m.external(_TO_TENSOR), call.of())


@models(_TO_TENSOR)
def _to_tensor(m: Machine, call: Call) -> Value:
    """The result of `ToTensor`. Only bytes become float32: floats keep their dtype."""
    image = call.get(0, "pic") or Unknown()
    if results.float64_source(image):
        return m.call(m.external("torch.from_numpy"), call.of(image))
    return networks.opaque_call(m, "to_tensor", [image], call.place)
