"""DistributedDataParallel, FSDP, and the parts of torch.distributed that give values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from torchlint.analysis.model.distribution import Gathering, WrapperCall, Wrapping
from torchlint.analysis.model.logic import FALSE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import (
    NONE,
    Builtin,
    External,
    Instance,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd, containers, networks
from torchlint.analysis.semantics.conditions import constant, truth
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge import distributed, wrappers


def _option(m: Machine, call: Call, keyword: str, default: bool) -> bool | None:
    given = call.keywords.get(keyword)
    if given is None:
        return None if call.more_keywords else default
    holds = truth(m, given)
    return True if m.certain(holds) else None if m.possible(holds) else False


def wrapping_of(m: Machine, wrapper: Value) -> Wrapping | None:
    return next((found for found in m.journal.all(Wrapping) if found.wrapper is wrapper), None)


def note_wrapping(m: Machine, module: Value, wrapper: Instance | None, call: Call) -> Wrapping:
    for _, unseen in options_of(module):
        if type(unseen) is Unknown:
            networks.confirm_module(m, unseen)
    trainable = [
        (m.logic.both(present, parameter.history.needs_grad), parameter)
        for present, parameter in networks.parameters(m, module)
    ]
    return m.journal.add(Wrapping(call.place, m.path, m.tick(), "ddp", module, wrapper, trainable))


def note_wrapper(m: Machine, wrapper: Instance, module: Value, call: Call) -> None:
    if wrapper.layer in (wrappers.DATA_PARALLEL, wrappers.APEX):
        return
    wrapping = note_wrapping(m, module, wrapper, call)
    if wrapper.layer == distributed.FSDP:
        wrapping.kind = "fsdp"
        wrapping.keeps_parameters = _option(m, call, "use_orig_params", False)
        strategies = options_of(call.get(2, "sharding_strategy") or NONE)
        wrapping.shards_gradients = not all(
            type(strategy) is External and strategy.name.endswith(".NO_SHARD")
            for _, strategy in strategies
        )
        wrapper.attributes["clip_grad_norm_"] = Builtin(wrapper, "clip_grad_norm_")
    else:
        _set_options(m, wrapping, call)


def _set_options(m: Machine, wrapping: Wrapping, call: Call) -> None:
    """Take a wrap's options from a call that has the keywords of DistributedDataParallel."""
    wrapping.finds_unused = _option(m, call, "find_unused_parameters", False)
    wrapping.static_graph = _option(m, call, "static_graph", False)
    wrapping.broadcasts_buffers = _option(m, call, "broadcast_buffers", True) and _option(
        m, call, "forward_sync_buffers", True
    )


@models(*distributed.FULLY_SHARD)
def _fully_shard(m: Machine, call: Call) -> Value:
    module = call.get(0, "module") or Unknown()
    wrapping = note_wrapping(m, module, None, call)
    wrapping.kind, wrapping.keeps_parameters = "fully_shard", False
    return module


def call_wrapper(m: Machine, wrapper: Instance, call: Call) -> Value:
    with through(m, wrapping_of(m, wrapper), call.place):
        return m.call(m.narrow(wrapper.attributes["module"]), call)


@contextmanager
def through(m: Machine, wrapping: Wrapping | None, place: Place) -> Iterator[None]:
    """What runs in this is the forward of a wrapper."""
    event = wrapping and m.journal.add(WrapperCall(place, m.path, m.tick(), wrapping, m.grad))
    yield
    if event:
        event.end = m.tick()


def forwards_attribute(m: Machine, wrapper: Instance, name: str) -> bool:
    """FSDP does. What a framework prepares may be left unwrapped, so it is taken to as well."""
    wrapping = wrapping_of(m, wrapper) if wrapper.layer and not wrapper.cls else None
    if wrapping is None or name in wrappers.ATTRIBUTES.get(wrapper.layer, ()):
        return False
    return wrapping.kind == "fsdp" or bool(wrapping.framework)


@models(*distributed.GATHERS)
def _all_gather(m: Machine, call: Call) -> Value:
    filled = call.get(0, "tensor_list") or call.keywords.get("output_tensor") or NONE
    source = call.get(1, "tensor") or call.keywords.get("input_tensor") or NONE
    history = autograd.record(m, "all_gather", call.place, autograd.tensors_in(m, source), False)
    if history.node:
        supposed = m.logic.negate(m.logic.atom("given"))
        m.journal.add(Gathering(call.place, history.node.guard, m.tick(), history.node, supposed))
        history.node.parents = [
            (m.logic.both(supposed, edge), to) for edge, to in history.node.parents
        ]
        for _, tensor in autograd.tensors_in(m, filled):
            if tensor.history.needs_grad == FALSE:
                tensor.history.node = history.node
                tensor.history.needs_grad = m.logic.both(supposed, history.node.guard)
    return Unknown()


def _fill(position: int, keyword: str, m: Machine, call: Call) -> Value:
    filled = call.get(position, keyword) or Unknown()
    for _, option in options_of(filled):
        if type(option) is Sequence:
            containers.forget(m, option)
    return filled


for _name, _argument in distributed.FILLING.items():
    models(_name)(partial(_fill, *_argument))


@models("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes")
def _spawn(m: Machine, call: Call) -> Value:
    """Each process gets its index first."""
    arguments = containers.exact_values(m, call.get(1, "args") or m.sequence("tuple", []))
    rank = Unknown("number", origin=distributed.LAUNCHER)
    unplaced: list[Value] | None = [Unknown()] if arguments is None else None
    m.call(
        call.get(0, "fn") or Unknown(), Call(call.place, [rank, *(arguments or ())], {}, unplaced)
    )
    return Unknown()


def environment_variable(m: Machine, name: Value | None) -> Unknown:
    is_rank = constant(m, name) in distributed.RANK_VARIABLES
    return Unknown(origin=distributed.LAUNCHER if is_rank else "os.environ")


@models("os.getenv", "os.environ.get")
def _getenv(m: Machine, call: Call) -> Value:
    return environment_variable(m, call.get(0, "key"))
