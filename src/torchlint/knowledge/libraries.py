"""How installed libraries are read."""

import sys

# What these do is known by name, or cannot bear on a gradient.
NEVER_READ = sys.stdlib_module_names | {"torch", "functorch", "numpy"}
# Base classes whose thousands of lines load and save models. They stay known by their names.
UNREAD_BASES = {
    "transformers": frozenset(
        {
            "PreTrainedModel",
            "PreTrainedConfig",
            "PretrainedConfig",
            "GenerationMixin",
            "ModelOutput",
        }
    ),
    "diffusers": frozenset({"ModelMixin", "ConfigMixin", "BaseOutput"}),
    "lightning": frozenset({"LightningModule"}),
    "pytorch_lightning": frozenset({"LightningModule"}),
}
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


def is_unread(name: str) -> bool:
    package, *parts = name.split(".")
    return not UNREAD_BASES.get(package, frozenset()).isdisjoint(parts)
