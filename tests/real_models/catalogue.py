"""Small configurations of real models, each with a tiny input. Nothing is downloaded."""

import sys
from types import ModuleType

import torch

TEXT = {
    "vocab_size": 32, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2,
    "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0,
    "bos_token_id": 1, "eos_token_id": 2, "use_cache": False,
}  # fmt: skip
PAIR = {
    "vocab_size": 32, "d_model": 16, "encoder_layers": 2, "decoder_layers": 2,
    "encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32, "use_cache": False,
}  # fmt: skip
IMAGE = {
    "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
    "image_size": 16, "patch_size": 8,
}  # fmt: skip


def _libraries_can_be_imported():
    """torchvision's compiled operators do not load beside a CPU build of torch. The rest works."""
    sys.modules.setdefault("torchvision._meta_registrations", ModuleType("unused"))


def _torchvision(build, side=32):
    def make():
        _libraries_can_be_imported()
        from torchvision import models

        return build(models), {"x": torch.randn(2, 3, side, side)}

    return make


def _transformers(name, options, *inputs):
    def make():
        _libraries_can_be_imported()
        import transformers

        model_class = getattr(transformers, name)
        given = {
            key: torch.randn(2, 3, 16, 16)
            if key == "pixel_values"
            else torch.randint(3, 32, (2, 6))
            for key in inputs
        }
        return model_class(model_class.config_class(**options)), given

    return make


def _text(name, **options):
    return _transformers(name, TEXT | options, "input_ids")


# Each makes a model and the keywords to call it with.
MODELS = {
    "resnet": _torchvision(lambda m: m.ResNet(m.resnet.BasicBlock, [1] * 4, 4)),
    "resnext": _torchvision(
        lambda m: m.ResNet(m.resnet.Bottleneck, [1] * 4, 4, groups=2, width_per_group=4)
    ),
    "densenet": _torchvision(lambda m: m.DenseNet(4, (2, 2), 8, num_classes=4)),
    "mobilenet_v2": _torchvision(lambda m: m.MobileNetV2(4, 0.25)),
    "mobilenet_v3": _torchvision(lambda m: m.mobilenet_v3_small(num_classes=4, width_mult=0.25)),
    "shufflenet": _torchvision(lambda m: m.ShuffleNetV2([2] * 3, [8, 8, 16, 32, 32], 4)),
    "squeezenet": _torchvision(lambda m: m.squeezenet1_1(num_classes=4)),
    "convnext": _torchvision(lambda m: m.ConvNeXt([m.convnext.CNBlockConfig(8, None, 2)])),
    "vision_transformer": _torchvision(lambda m: m.VisionTransformer(32, 16, 2, 2, 16, 32)),
    "swin": _torchvision(lambda m: m.SwinTransformer([4, 4], 8, [2, 2], [2, 2], [2, 2])),
    "albert": _text("AlbertModel", embedding_size=8),
    "bert": _text("BertForMaskedLM"),
    "bloom": _text("BloomForCausalLM"),
    "deberta": _text("DebertaV2Model"),
    "gemma2": _text("Gemma2ForCausalLM"),
    "gpt2": _text("GPT2LMHeadModel"),
    "gpt_neox": _text("GPTNeoXForCausalLM"),
    "llama": _text("LlamaForCausalLM"),
    "opt": _text("OPTForCausalLM", ffn_dim=32),
    "phi": _text("PhiForCausalLM"),
    "qwen3": _text("Qwen3ForCausalLM"),
    "bart": _transformers("BartModel", PAIR, "input_ids", "decoder_input_ids"),
    "t5": _transformers("T5Model", TEXT | {"d_ff": 32}, "input_ids", "decoder_input_ids"),
    "clip": _transformers("CLIPVisionModel", IMAGE, "pixel_values"),
    "dinov2": _transformers("Dinov2Model", IMAGE, "pixel_values"),
    "vit": _transformers("ViTModel", IMAGE, "pixel_values"),
}
