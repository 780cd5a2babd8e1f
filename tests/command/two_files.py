"""A model with a TL101 bug on line 14 that depends on the module that it imports."""

HARMFUL = """import torch


def squash(x):
    return torch.sigmoid(x)
"""
HARMLESS = HARMFUL.replace("torch.sigmoid(x)", "x + 1")
IMPORTER = """from torch import nn

from layers import squash


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        x = self.fc(x)
        y = squash(x)
        y += 1
        return y
"""
