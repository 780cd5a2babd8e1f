"""Which parameters are those of a sharded model."""

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.values import Tensor, Value
from torchlint.analysis.query import queries


def is_parameter_of(parameter: Tensor, wrapping: Wrapping) -> bool:
    """Whether a parameter is one of the wrapped module's, or stands for some."""
    owner, group = parameter.storage.owner, parameter.storage.group
    if owner is None or parameter.storage.role != "parameter":
        return False
    return any(
        _is_within(owner, module) or (group is not None and _is_within(module, group))
        for module in queries.alternatives(wrapping.module)
    )


def _is_within(part: Value, whole: Value) -> bool:
    """An unknown module that is moved to a device is a new value with the same network."""
    network = getattr(whole, "network", None)
    return network is not None and any(
        getattr(parent, "network", None) is network for parent in queries.with_parents(part)
    )
