"""How installed libraries are read."""

import sys
from functools import cache
from pathlib import PurePath

# What these do is known by name, or cannot bear on a gradient.
NEVER_READ = sys.stdlib_module_names | {"torch", "functorch", "numpy"}
# The modules and classes of a library that load, save, log, cache and prepare data. Their thousands
# of lines say nothing of what a layer saves, so what they define stays known by its name alone.
_UNREAD = {
    "transformers": frozenset(
        {"modeling_utils", "configuration_utils", "cache_utils", "masking_utils", "generation"}
        | {"integrations", "utils", "PreTrainedModel", "ModelOutput", "modeling_rope_utils"}
        | {"core_model_loading", "conversion_mapping", "distributed", "quantizers"}
        | {"image_utils", "image_processing_utils", "processing_utils"}
        | {"tokenization_utils_base", "tokenization_utils_tokenizers"}
    ),
    "diffusers": frozenset(
        {"modeling_utils", "configuration_utils", "loaders", "utils", "ModelMixin", "BaseOutput"}
    ),
    "lightning": frozenset({"LightningModule"}),
    "pytorch_lightning": frozenset({"LightningModule"}),
}
# Their methods that every model, configuration and result runs, to tie weights and check fields.
NEVER_ENTERED = (
    "transformers.modeling_utils.post_init",
    "transformers.configuration_utils.__post_init__",
    "transformers.generation.configuration_utils.__post_init__",
    "transformers.utils.generic.__post_init__",
    "transformers.utils.quantization_config.post_init",
    "diffusers.utils.outputs.__post_init__",
)
# Dataclasses that can be indexed too, as a tuple of the fields that are not None.
OUTPUTS = frozenset({"transformers.ModelOutput", "diffusers.BaseOutput"})
# Factories that pick a builder by its name, and the package whose function of that name it is.
BY_NAME = {
    "timm.create_model": "timm.models",
    "timm.models.create_model": "timm.models",
    "torchvision.models.get_model": "torchvision.models",
}
# Methods that build a model from a configuration which only a file or a download holds.
LOADERS = frozenset({"from_pretrained", "from_config", "from_single_file", "load_from_checkpoint"})
# There, a loader passes the configuration as one argument, and its own keywords after it. Elsewhere
# it may fill any parameter.
TAKING_A_CONFIGURATION = ("transformers.",)


def is_unread(package: str, *dotted: str) -> bool:
    return package in _UNREAD and not _UNREAD[package].isdisjoint(".".join(dotted).split("."))


@cache
def unread_module(path: str) -> str:
    """The dotted name of a file that is such a part, in a project that holds a library's source."""
    parts = PurePath(path).with_suffix("").parts[-4:]
    dotted = (parts[at:] for at in reversed(range(len(parts))) if is_unread(*parts[at:]))
    return ".".join(next(dotted, ()))


def unread_name(package: str, module: str, member: str) -> str | None:
    """The name for what a library imports from a part of itself that is not read."""
    if not is_unread(package, module, member):
        return None
    inner = "" if module == package else module.removeprefix(f"{package}.")
    short = f"{package}.{member}"
    return short if short in OUTPUTS or not inner else f"{package}.{inner}.{member}"


# The class attribute by which Hugging Face models declare what an argument is.
DECLARED_BY = {"config": "config_class"}
# What their configurations are given at run time.
DEFAULTS = {"_attn_implementation": "sdpa"}
