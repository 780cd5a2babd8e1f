from torch import nn


def stage(width):
    return nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())
