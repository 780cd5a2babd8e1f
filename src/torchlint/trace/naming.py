"""The name that a model gives to a tensor."""

import gc
from collections.abc import Iterator, Sequence

from torch import Tensor, nn

from torchlint.trace.ledger import Ledger, Record

# The attributes in which wrappers keep a model.
WRAPPED = {"module", "_orig_mod", "_forward_module", "_fsdp_wrapped_module"}
LAZY = nn.parameter.UninitializedTensorMixin


def all_modules() -> list[nn.Module]:
    """Searching once, after a fault, is cheaper than following every module as it is built."""
    found = (item for item in gc.get_objects() if issubclass(type(item), nn.Module))
    return [module for module in found if "_modules" in vars(module)]


def parameter_names(modules: list[nn.Module]) -> dict[int, str]:
    """By `id`, each parameter's name in the outermost module that holds it."""
    names: dict[int, str] = {}
    for name, parameter in _named_parameters(modules):
        names[id(parameter)] = max(names.get(id(parameter), ""), name, key=len)
    return names


def parameter_name(ledger: Ledger, record: Record | None) -> str | None:
    """The name of the parameter that has this storage."""
    named = _named_parameters(all_modules()) if record else ()
    names = (name for name, p in named if not isinstance(p, LAZY) and ledger.record(p) is record)
    return max(names, key=len, default=None)


def model_name(module: nn.Module) -> str:
    """The class that the user knows, inside wrappers such as DistributedDataParallel."""
    parts = [part for name, part in module.named_children() if name in WRAPPED]
    return model_name(parts[0]) if parts else type(module).__name__


def describe(tensors: Sequence[Tensor]) -> str:
    names = parameter_names(all_modules())
    return listed([label(tensor, names) for tensor in tensors])


def label(tensor: Tensor, names: dict[int, str]) -> str:
    name = names.get(id(tensor))
    return f"`{name}`" if name else f"a tensor of shape {list(tensor.shape)}"


def listed(labels: Sequence[str]) -> str:
    return labels[0] + (f" and {len(labels) - 1} more" if len(labels) > 1 else "")


def outermost(modules: list[nn.Module]) -> list[nn.Module]:
    inner = {id(child) for module in modules for child in module._modules.values()}
    return [module for module in modules if id(module) not in inner]


def _named_parameters(modules: list[nn.Module]) -> Iterator[tuple[str, Tensor]]:
    for module in outermost(modules):
        yield from nn.Module.named_parameters(module)
