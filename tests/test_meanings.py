"""Findings go by what names stand for, and not by how they are spelled."""

from pathlib import Path

import pytest

import torchlint
from tests.programs.markers import marked

HEAD = "import torch\nfrom torch import nn\n"
PANEL = """
class Panel(nn.Module):
    def __init__(self, experts):
        super().__init__()
        self.experts = list(experts){mark}

    def forward(self, x):
        return {result}
"""
CALLED = "sum(expert(x) for expert in self.experts)"
TRAIN_PANEL = """
from panel import Panel

experts = [nn.Linear(4, 1), nn.Linear(4, 1)]
panel = Panel(experts)
torch.optim.SGD(panel.parameters(), 0.1)
"""
ZEROING_STEP = """
class SharpnessAware:
    def step(self):
        self.inner.step()
        self.inner.zero_grad()
"""
TRAINER = """
class Trainer:
    def __init__(self):
        self.net = nn.Linear(4, 1)
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)

    def tidy(self):
        pass

    def fit(self, batches):
        for x in batches:
            self.net(x).sum().backward()
            self.optimizer.step(){mark}
            self.tidy()
"""
TIDY = """
from trainer import Trainer

class Other({base}):
    def tidy(self):
        self.optimizer.zero_grad()
"""
BYPASS = """
import torch.distributed as dist

def train(batches):
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    grad = 0.1
    for x in batches:
        optimizer.zero_grad()
        (grad * model.module(x)).sum().backward(){mark}
        {then}
        optimizer.step()

def average(tensors):
    for each in tensors:
        dist.all_reduce(each)
"""
PROJECTS = {
    "a base whose name ends in Error": {
        "main": """
from metrics import MeanSquaredError

class Scaled(MeanSquaredError):
    def forward(self, x):
        return x.sigmoid()

y = Scaled()(nn.Linear(4, 4)(torch.ones(4)))
y += 1  # TL101
y.sum().backward()
"""
    },
    "a number named grad": {
        "main": BYPASS.format(mark="  # TL603", then="dist.all_reduce(torch.ones(1))")
    },
    "gradients that a helper averages": {
        "main": BYPASS.format(mark="", then="average([p.grad for p in model.parameters()])")
    },
    "a scheduler beside an unrelated step": {
        "sharp": ZEROING_STEP,
        "main": """
class Halving(torch.optim.lr_scheduler.LambdaLR):
    def __init__(self, optimizer):
        super().__init__(optimizer, lambda count: 0.5**count)

net = nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.01)
pace = Halving(optimizer)
for x in torch.randn(9, 2, 4):
    net(x).mean().backward()
    optimizer.step()  # TL402
    pace.step()
""",
    },
    "a subclass zeroes in an override": {
        "trainer": TRAINER.format(mark=""),
        "other": TIDY.format(base="Trainer"),
    },
    "an unrelated class zeroes in a method of that name": {
        "trainer": TRAINER.format(mark="  # TL402"),
        "other": TIDY.format(base="object"),
    },
    "given layers that nothing looks after": {
        "panel": PANEL.format(mark="  # TL303", result=CALLED),
        "main": TRAIN_PANEL,
    },
    "given layers that forward does not call": {
        "panel": PANEL.format(mark="", result="x * len(self.experts)"),
        "main": TRAIN_PANEL,
    },
    **{
        f"given layers and {line}": {
            "panel": PANEL.format(mark="", result=CALLED),
            "main": f"{TRAIN_PANEL}{line}\npanel(torch.ones(4))\n",
        }
        for line in (
            "torch.optim.SGD([p for e in experts for p in e.parameters()], 0.1)",
            "[expert.eval() for expert in experts]",
            "import library; library.fit(experts)",
            "registered = nn.ModuleList(experts)",
        )
    },
}


@pytest.mark.parametrize("name", PROJECTS)
def test_exactly_the_marked_lines_are_reported(name, tmp_path):
    (tmp_path / "pyproject.toml").write_text("")
    expected = []
    for module, text in PROJECTS[name].items():
        (tmp_path / f"{module}.py").write_text(HEAD + text)
        expected += [(f"{module}.py", *mark) for mark in marked(HEAD + text)]
    found = torchlint.check_paths([tmp_path])
    assert sorted((Path(f.location.path).name, f.location.line, f.code) for f in found) == sorted(expected)
