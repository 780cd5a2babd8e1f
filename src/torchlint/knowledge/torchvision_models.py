"""torchvision's model builders, and the weights that their `pretrained` flags stand for."""

import re

_CLASSIFIERS = (
    r"alexnet|googlenet|inception_v3|maxvit_t|convnext_\w+|densenet\d+|efficientnet_\w+|mnasnet\d\w+"
    r"|mobilenet_v\d\w*|regnet_[xy]_\w+|(wide_)?resne(xt|t)\d\w+|shufflenet_v2_\w+|squeezenet1_\d"
    r"|swin_(v2_)?[tsb]|vgg\d+(_bn)?|vit_[blh]_\d+"
)
# A builder's subpackage and name, and its weights. None where other arguments decide them.
_WEIGHTS = (
    ("", r"regnet_y_128gf|vit_h_14", None),
    ("", _CLASSIFIERS, "IMAGENET1K_V1"),
    ("quantization", _CLASSIFIERS, None),
    ("detection", r"keypointrcnn_resnet50_fpn|resnet_fpn_backbone|mobilenet_backbone", None),
    ("detection", r"(fasterrcnn|maskrcnn|retinanet|fcos|ssd300|ssdlite320)_\w*\d\w*", "COCO_V1"),
    ("segmentation", r"(deeplabv3|fcn|lraspp)_\w+", "COCO_WITH_VOC_LABELS_V1"),
    ("video", r"r3d_18|mc3_18|r2plus1d_18|s3d|mvit_v\d_[bs]|swin3d_[tsb]", "KINETICS400_V1"),
    ("optical_flow", r"raft_large", "C_T_SKHT_V2"),
    ("optical_flow", r"raft_small", "C_T_V2"),
)
_SUBPACKAGES = {package for package, _, _ in _WEIGHTS}
FLAGS = {"pretrained": "weights", "pretrained_backbone": "weights_backbone"}


def legacy_weights(name: str) -> dict[str, str | None]:
    """The weights that each flag of a model's builder loads. Empty for any other name."""
    parts = name.removeprefix("torchvision.models.").split(".")
    subpackage = parts[0] if len(parts) > 1 and parts[0] in _SUBPACKAGES else ""
    for package, builders, weights in _WEIGHTS:
        if package == subpackage and re.fullmatch(builders, parts[-1]):
            found = {"pretrained": weights}
            if package in ("detection", "segmentation") and not name.endswith("_backbone"):
                is_vgg = parts[-1] == "ssd300_vgg16"
                found["pretrained_backbone"] = "IMAGENET1K_FEATURES" if is_vgg else "IMAGENET1K_V1"
            return found
    return {}
