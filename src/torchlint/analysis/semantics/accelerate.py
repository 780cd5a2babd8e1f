"""accelerate's Accelerator, and Fabric and apex, which set a model and an optimizer up alike.

An accelerator is often an argument or an attribute, so it is known by what its methods are given.
"""

from functools import partial

from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import NONE, Optimizer, Unknown, Value, options_of
from torchlint.analysis.semantics import networks, preparing
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge import training

_PREPARATIONS = frozenset(
    {"prepare", "prepare_model", "prepare_optimizer", "setup", "setup_module", "setup_optimizers"}
)


def call_method(m: Machine, accelerator: Value, name: str, call: Call) -> Value | None:
    if name == "unwrap_model" and call.positional:
        return m.spread(call.positional[0], lambda model: preparing.unwrapped(m, model))
    if name not in _PREPARATIONS or call.unplaced or not call.positional:
        return None
    is_known = type(accelerator) is Unknown and accelerator.origin in training.ACCELERATORS
    given = [option for value in call.positional for _, option in options_of(value)]
    if not is_known and not any(type(v) is Optimizer or networks.is_module(v) for v in given):
        return None
    prepared = [m.spread(value, _prepared) for value in call.positional]
    if name.startswith("prepare"):
        wrap = partial(preparing.prepared, m, accelerator, call)
        prepared = [m.spread(value, wrap) for value in prepared]
    return prepared[0] if len(prepared) == 1 else m.sequence("tuple", prepared)


def _prepared(value: Value) -> Value:
    """A prepared loader is another one, which shards its data and sets the epoch itself."""
    return Unknown() if type(value) is Unknown and value.origin == training.DATA_LOADER else value


@models("apex.amp.initialize")
def _initialize(m: Machine, call: Call) -> Value:
    model, optimizer = call.get(0, "models") or Unknown(), call.get(1, "optimizers")
    return model if not optimizer or optimizer is NONE else m.sequence("tuple", [model, optimizer])
