"""What a training step costs plainly, under the tracer and under torch's anomaly mode."""

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from statistics import median

import torch
from torch import nn

from torchlint.trace import tracing

STEPS_A_TURN = 3


class Residual(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        stride = wide // narrow
        first, second = _convolution(narrow, wide, 3, stride), _convolution(wide, wide, 3, 1)
        self.branch = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.shortcut = _convolution(narrow, wide, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.branch(x)
        y += self.shortcut(x)
        return y.relu_()


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def resnet18() -> tuple[nn.Module, torch.Tensor]:
    """Built here because torchvision does not import beside a CPU build of torch."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = _convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    blocks = map(Residual, widths, widths[1:])
    return nn.Sequential(*stem, *blocks, *head), torch.randn(2, 3, 224, 224)


def tiny_transformer() -> tuple[nn.Module, torch.Tensor]:
    layers = (nn.TransformerEncoderLayer(32, 4, 64, batch_first=True) for _ in range(4))
    return nn.Sequential(*layers), torch.randn(4, 16, 32)


def step_times(build: Callable[[], tuple[nn.Module, torch.Tensor]], turns: int) -> list[float]:
    """The median CPU milliseconds of a plain step, a traced one and one in anomaly mode."""
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Anomaly Detection has been enabled")
    model, batch = build()
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)

    def step() -> float:
        start = time.process_time()
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        return 1e3 * (time.process_time() - start)

    sides = nullcontext, tracing, torch.autograd.detect_anomaly
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(turns):
        for side, measured in zip(sides, times, strict=True):
            with side():
                measured += [step() for _ in range(STEPS_A_TURN)]
    return [median(measured) for measured in times]
