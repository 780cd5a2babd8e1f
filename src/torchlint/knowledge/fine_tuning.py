"""How transformers' models are built and trained, as far as freezing a part of them matters."""

import re

from torchlint.core.environment import Version

# From this release on, checkpoints are not reentrant by default, and switching them on makes the
# embeddings of a model that reads text require grad.
SAFE_DEFAULTS_SINCE: Version = (5, 0)
READS_NO_TEXT = re.compile(r"Vision|Image|ViT|Audio|Speech|Whisper|Wav2Vec")
# trl's and other trainers see to the embeddings themselves.
PLAIN_TRAINERS = ("Trainer", "Seq2SeqTrainer")
PLAIN_TRAINER = re.compile(rf"transformers\.(\w+\.)?({'|'.join(PLAIN_TRAINERS)})")
# The arguments of a Trainer, and of an enabler, under their old and their new names.
SWITCHES = ("gradient_checkpointing", "activation_checkpointing")
OPTIONS = ("gradient_checkpointing_kwargs", "activation_checkpointing_kwargs")
INPUT_HOOK = "enable_input_require_grads"
# After a call of one of these, what enters the first block may require grad.
HOOKING_CALLS = frozenset({INPUT_HOOK, "register_forward_hook", "add_adapter"})

# The attributes under which models keep the table of their tokens.
TOKEN_EMBEDDINGS = frozenset({"embed_tokens", "word_embeddings", "wte", "tok_embeddings"})
# The names of the parameters that come before the first block, in the common architectures.
_FRONT_PARAMETERS = (
    *("model.model.embed_tokens.weight", "model.decoder.embed_positions.weight", "shared.weight"),
    *("transformer.wte.weight", "transformer.wpe.weight", "encoder.conv1.bias", "conv2.weight"),
    *("bert.embeddings.LayerNorm.bias", "roberta.embeddings.LayerNorm.weight", "pre_layrnorm"),
    *("vit.embeddings.patch_embeddings.projection.weight", "cls_token", "patch_embed.proj.bias"),
    *("vision_model.embeddings", "text_model.embeddings", "feature_projection.layer_norm"),
    *("base_model.model", "layernorm_embedding", "feature_extractor.conv_layers"),
)
_BLOCK_PART = re.compile(r"attn|attention|_proj$|mlp|query|value|layers?\b|block|lora|adapter")


def may_name_the_front(fragment: str) -> bool:
    """Whether a piece of a parameter's name may pick one that comes before the first block."""
    return "emb" in fragment or any(fragment in name for name in _FRONT_PARAMETERS)


def names_a_block(fragment: str) -> bool:
    return bool(_BLOCK_PART.search(fragment))
