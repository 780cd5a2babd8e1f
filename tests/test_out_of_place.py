"""Which form the safe fix for a write in place takes."""

import pytest

from tests import programs

BLOCK = """import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = nn.LayerNorm(4), nn.Linear(4, 4)
        self.offset = nn.Parameter(torch.zeros(4))

    def forward(self, x, mask=None):
        {}
        return x
"""
NET = """

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first, self.second = nn.Linear(4, 4), Block(), Block()

    def forward(self, x):
        x = self.stem(x)
        {}
"""
RESIDUAL, PLAIN = "x += self.fc(self.norm(x))", "x = x + self.fc(self.norm(x))"
COPY = "x += self.fc(self.norm(x.clone()))"
PROBE = "return self.first(x)\n\n    @staticmethod\n    def probe(net, x):\n        net.first(x)"
# The statement, what its caller does, and what the statement becomes.
CASES = {
    "local": (f"x = self.fc(x); {RESIDUAL}", "", PLAIN),
    "argument": (RESIDUAL, "", PLAIN),
    "passed-on": (RESIDUAL, "x = self.first(x); return self.second(x)", PLAIN),
    "read-again": (RESIDUAL, "y = self.first(x); return x + y", COPY),
    "read-in-one-statement": (RESIDUAL, "return x + self.first(x)", COPY),
    "unseen-caller": (RESIDUAL, PROBE, COPY),
    "caller-in-another-file": (RESIDUAL, "", COPY),
    "number": ("x = self.fc(x).relu(); x *= 2", "", "x = x * 2"),
    "bools": ("x = self.fc(x).relu(); x *= x > 1", "", "x = x * (x > 1)"),
    "cast-to-fit": ("x = self.fc(x).relu(); x *= mask.to(x.dtype)", "", "x = x * mask.to("),
    "contiguous": ("x = self.fc(x).relu(); x.masked_fill_(mask, 0)", "", "x = x.masked_fill("),
    "parameter": ("x = self.fc(x).relu(); x += self.offset", "", "relu().clone()"),
    "float32-under-autocast": ("x = self.fc(x).relu(); x.exp_()", "", "relu().clone()"),
    "normalised": ("x = self.fc(x); x += self.norm(x)", "", "norm(x.clone())"),
    "own-autocast": (
        'h = self.fc(x)\n        with torch.autocast("cpu"): x = self.fc(h).relu()\n        x += h',
        "",
        "relu().clone()",
    ),
}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    sources = {
        name: BLOCK.format(statement) + (caller and NET.format(caller))
        for name, (statement, caller, _) in CASES.items()
    }
    folder = programs.write(tmp_path_factory.mktemp("forms"), sources)
    other = "from model import Block\n\ndef run(x):\n    return Block()(x) + x\n"
    (folder / "caller-in-another-file" / "other.py").write_text(other)
    programs.lint(folder, "--select", "TL1", "--fix")
    return programs.read(folder)


@pytest.mark.parametrize("name", CASES)
def test_form_of_the_fix(name, fixed):
    assert CASES[name][2] in fixed[name]
