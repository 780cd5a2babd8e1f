"""What a LightningModule inherits."""

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    External,
    Instance,
    Mapping,
    Sequence,
    Unknown,
    Value,
)
from torchlint.analysis.semantics import containers
from torchlint.analysis.semantics.conditions import constant

_OPTIMIZERS = ("lightning", "optimizers")  # the key of a hidden attribute
# These neither keep a graph nor touch a gradient.
_IDLE = frozenset({"log", "log_dict", "print", "toggle_optimizer", "untoggle_optimizer"})


def is_module(instance: Instance) -> bool:
    mro = (instance.cls and instance.cls.mro) or ()
    return any(type(base) is External and base.name.endswith(".LightningModule") for base in mro)


def keep_optimizers(m: Machine, module: Instance, configuration: Value) -> None:
    """Note what `configure_optimizers` has returned."""
    given = m.spread(configuration, lambda option: _optimizers_in(m, option))
    m.store(module.attributes, _OPTIMIZERS, given, module.born)


def _optimizers_in(m: Machine, configuration: Value) -> Value:
    """A lone optimizer, or a list of several."""
    if type(configuration) is Mapping:
        return m.narrow(configuration.slots.get("optimizer", Unknown()))
    if type(configuration) is not Sequence:
        return configuration
    items = containers.exact_values(m, configuration)
    if not items:
        return Unknown()
    if type(items[0]) is Sequence or len(items) == 1:  # a second list holds the schedulers
        return m.spread(items[0], lambda option: _optimizers_in(m, option))
    return m.sequence("list", [_optimizers_in(m, item) for item in items])


def optimizers_of(m: Machine, module: Instance) -> list[Value]:
    kept = module.attributes.get(_OPTIMIZERS)
    if kept is None:
        return []
    return containers.exact_values(m, m.narrow(kept)) or [m.narrow(kept)]


def call_inherited(m: Machine, module: Value, name: str, call: Call) -> Value | None:
    if type(module) is not Instance or not is_module(module):
        return None
    if name == "optimizers" and _OPTIMIZERS in module.attributes:
        return m.narrow(module.attributes[_OPTIMIZERS])
    if name == "clip_gradients":
        m.call(m.external("torch.nn.utils.clip_grad_norm_"), call.of())
        return NONE
    if constant(m, call.keywords.get("sync_dist")) and "rank_zero_only" not in call.keywords:
        m.call(m.external("torch.distributed.all_reduce"), call.of())
    return NONE if name in _IDLE else None
