"""A model with one TL101 bug, on line 12 at column 9."""

BUG, FIX = b"y += 1", b"y = y + 1"
FAULTY = b"""import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = torch.sigmoid(self.fc(x))
        y += 1
        return y
"""
FIXED = FAULTY.replace(BUG, FIX)
