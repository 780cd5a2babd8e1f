"""torchvision's `Compose`, which calls the project's own transforms among the library's."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import Partial, Unknown, Value
from torchlint.analysis.semantics.checkpointing import RUN_IN_ORDER
from torchlint.analysis.semantics.registry import models


@models("torchvision.transforms.Compose", "torchvision.transforms.transforms.Compose")
def _compose(m: Machine, call: Call) -> Value:
    return Partial(m.external(RUN_IN_ORDER), call.of(call.get(0, "transforms") or Unknown()))
