"""The fixes of TL507 and TL508 keep what torchvision does. Nothing is downloaded."""

from tests import programs

# Prints the weights that each builder asks for, and stops it there.
BUILDERS = """import torch
from torchvision import models

def refuse(weights, *args, **kwargs):
    raise LookupError(weights)

def show(build):
    try:
        with torch.device("meta"):
            print(type(build()).__name__)
    except LookupError as asked:
        print(asked)

models.WeightsEnum.get_state_dict = refuse
for wanted in (True, False):
    show(lambda: models.resnet50(pretrained=wanted))
show(lambda: models.mobilenet_v2(True))
show(lambda: models.video.r3d_18(pretrained=True))
show(lambda: models.optical_flow.raft_small(pretrained=True))
show(lambda: models.segmentation.fcn_resnet50(pretrained=True))
show(lambda: models.detection.ssd300_vgg16(pretrained=False, pretrained_backbone=True))
"""
TRANSFORM = """import numpy
import torch
from torchvision.transforms import v2

image = v2.ToTensor()(numpy.arange(12, dtype="uint8").reshape(2, 2, 3))
print(image.shape, image.dtype, [round(value, 6) for value in image.flatten().tolist()])
"""
SOURCES = {"builders": BUILDERS, "transform": TRANSFORM}


def test_programs_print_the_same_after_their_fixes(tmp_path):
    before = programs.outcomes(programs.write(tmp_path, SOURCES), list(SOURCES))
    assert [error for error, _ in before.values()] == ["", ""]
    assert before["builders"][1].startswith("ResNet50_Weights.IMAGENET1K_V1\nResNet\n")
    assert not programs.lint(tmp_path, "--select", "TL507,TL508", "--fix", "--unsafe-fixes")
    fixed = programs.read(tmp_path)
    assert "pretrained" not in fixed["builders"] and "ToTensor" not in fixed["transform"]
    assert programs.outcomes(tmp_path, list(SOURCES)) == before
