"""peft, which freezes a model and adds trainable adapters to its blocks."""

from torchlint.analysis.model.logic import FALSE
from torchlint.analysis.model.machine import Machine
from torchlint.analysis.model.places import Call
from torchlint.analysis.model.values import (
    NONE,
    Const,
    Network,
    Sequence,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.semantics import autograd, networks, transformers
from torchlint.analysis.semantics.registry import models
from torchlint.knowledge.fine_tuning import may_name_the_front

GET_PEFT_MODEL = "peft.get_peft_model"


@models(GET_PEFT_MODEL, "peft.mapping.get_peft_model", "peft.mapping_func.get_peft_model")
def _get_peft_model(m: Machine, call: Call) -> Value:
    """A model with adapters. Only its frozen embeddings matter: the adapters train the rest."""
    model, config = call.get(0, "model") or Unknown(), call.get(1, "peft_config") or Unknown()
    if all(_leaves_the_front_alone(option) for _, option in options_of(config)):
        for layer in m.cases(transformers.input_embeddings(m, model, call)):
            for present, weight in networks.parameters(m, layer):
                autograd.set_needs_grad(m, weight, FALSE, present)
    adapted = Unknown(origin=GET_PEFT_MODEL, call=call, network=Network(is_confirmed=True))
    transformers.set_base_model(adapted, model)
    return adapted


def _leaves_the_front_alone(config: Value) -> bool:
    """A configuration that is out of sight is taken for the usual one, LoRA on the blocks."""
    if type(config) is not Unknown or not config.origin.startswith("peft.") or not config.call:
        return True
    keywords = config.call.keywords
    if not config.origin.endswith(".LoraConfig") or "trainable_token_indices" in keywords:
        return False
    targets = _names(keywords.get("target_modules", NONE))
    saved = _names(keywords.get("modules_to_save", NONE))
    return None not in saved and not any(
        name and may_name_the_front(name) for name in targets + saved
    )


def _names(value: Value) -> list[str | None]:
    """The texts in a value, with None for anything unknown."""
    found: list[str | None] = []
    for _, option in options_of(value):
        if type(option) is Sequence:
            found += [name for _, item in option.items for name in _names(item)]
        elif type(option) is not Const:
            found.append(None)
        elif type(option.value) is str:
            found.append(option.value)
    return found
