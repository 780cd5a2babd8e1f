"""The DistributedDataParallel that a framework puts around a model on several GPUs."""

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import NONE, Builtin, Instance, Network, Unknown, Value
from torchlint.analysis.semantics import containers, distributed, networks
from torchlint.knowledge import wrappers
from torchlint.knowledge.distributed import LIGHTNING_STRATEGIES
from torchlint.knowledge.parallelism import LIGHTNING_TRAINERS

_OTHER_ENGINES = frozenset(
    {"deepspeed_plugin", "deepspeed_plugins", "fsdp_plugin", "megatron_lm_plugin"}
)


def prepared(m: Machine, accelerator: Value, call: Call, model: Value) -> Value:
    """A model without a trainable parameter is left as it is."""
    made = accelerator.call if type(accelerator) is Unknown else None
    if not networks.is_module(model) or distributed.wrapping_of(m, model) or call.keywords:
        return model
    if made and not _OTHER_ENGINES.isdisjoint(made.keywords):
        return model
    if not any(
        _is_trainable(m, m.logic.both(present, parameter.history.needs_grad))
        for present, parameter in networks.parameters(m, model)
        if not networks.is_stand_in(parameter)
    ):
        return model
    options = _options(m, made) or Call(call.place, [], {}, more_keywords=True)
    given = Call(call.place, [model], options.keywords, more_keywords=options.more_keywords)
    wrapper = Instance(None, m.path, call.place, Network())
    m.call(Builtin(wrapper, "__init__", wrappers.DISTRIBUTED), given)
    if wrapping := distributed.wrapping_of(m, wrapper):
        wrapping.framework = "accelerate"
    return wrapper


def _is_trainable(m: Machine, needs_grad: Guard) -> bool:
    """A parameter that the defaults freeze is not, unless the path has left them."""
    if m.logic.is_usual(m.path):
        return m.logic.is_usual(m.logic.both(m.path, needs_grad))
    return m.possible(needs_grad)


def _options(m: Machine, made: Call | None) -> Call | None:
    """A call with the keywords that an Accelerator has for its wrappers, if they are known."""
    if made is None or made.more_keywords:
        return None
    given = made.keywords.get("kwargs_handlers", NONE)
    handlers = [] if given is NONE else containers.exact_values(m, given)
    if handlers is None:
        return None
    for handler in handlers:
        if type(handler) is not Unknown or not handler.origin.startswith("accelerate."):
            return None
        if handler.origin.endswith(".DistributedDataParallelKwargs"):
            return handler.call
    return made.of()


def unwrapped(m: Machine, model: Value) -> Value:
    if type(model) is Instance and model.layer == wrappers.DISTRIBUTED:
        return m.narrow(model.attributes["module"])
    return model


def fitted(m: Machine, module: Instance) -> Wrapping | None:
    """A LightningModule's wrap, if all the Trainers of its programs name one such strategy."""
    around = m.project.around(m.module.source)
    strategies = {
        dict(use.keywords).get("strategy", "").strip("'")
        for use in around.uses(*LIGHTNING_TRAINERS, kinds=("call",))
        if around.runs_with(use.path)
    }
    if len(strategies) != 1 or (strategy := strategies.pop()) not in LIGHTNING_STRATEGIES:
        return None
    wrapping = distributed.note_wrapping(m, module, None, Call(module.made, [], {}))
    wrapping.framework, wrapping.finds_unused = "lightning", LIGHTNING_STRATEGIES[strategy]
    return wrapping
