"""How transformers and diffusers switch gradient checkpointing on, by release."""

from torchlint.core.environment import Version

FLAG = "gradient_checkpointing"
FUNCTION = "_gradient_checkpointing_func"
SETTER = "_set_gradient_checkpointing"
PRETRAINED_MODEL = ("transformers.PreTrainedModel", "transformers.modeling_utils.PreTrainedModel")
# The class attribute without which a pretrained model does not get the fused attention kernel.
SUPPORTS_FUSED = "_supports_sdpa"
# The method that works in every release.
ENABLER = {
    "transformers": "gradient_checkpointing_enable",
    "diffusers": "enable_gradient_checkpointing",
}
ENABLERS = frozenset({*ENABLER.values(), "activation_checkpointing_enable"})
# From these releases on, a layer whose flag is set calls the function that the enabler gives it.
FUNCTION_SINCE: dict[str, Version] = {"transformers": (4, 35), "diffusers": (0, 33)}
# From this release on, transformers calls a setter with a parameter `value` in the old way.
OLD_SETTER_FALLBACK_SINCE: Version = (4, 36)

# The keywords that the libraries pass to an override, each with a release that is known to.
_LAYER_OPTIONS_SINCE: Version = (5, 27)
ENABLER_KEYWORDS: dict[str, Version] = {
    "gradient_checkpointing_kwargs": (4, 35),
    "every_n_layers": _LAYER_OPTIONS_SINCE,
    "offload": _LAYER_OPTIONS_SINCE,
}
SETTER_KEYWORDS: dict[str, dict[str, Version]] = {
    "transformers": {
        "enable": (4, 35),
        "gradient_checkpointing_func": (4, 35),
        "every_n_layers": _LAYER_OPTIONS_SINCE,
    },
    "diffusers": {"enable": (0, 33), "gradient_checkpointing_func": (0, 33)},
}


def is_trainer(name: str) -> bool:
    return name.startswith(("transformers.", "trl.")) and name.endswith("Trainer")
