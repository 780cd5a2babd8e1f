"""Lost precision never creates a finding: with a smaller budget, the findings are a subset."""

import random
from textwrap import indent

import pytest

import torchlint
from torchlint.analysis.model import budget

PROGRAM = """
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler
from settings import flags, rows

def soften(net):
    net.act = nn.GELU()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act, self.head = nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 1)
        self.state = torch.zeros(4)
        soften(self)
    def reset(self):
        self.state = self.state.detach()
    def forward(self, x):
        y = self.act(self.fc(x + self.state))
        y += 1
        self.state = y.mean(0)
        return self.head(y).mean()

def main():
    net, scaler, sampler = Net(), torch.amp.GradScaler(), DistributedSampler(rows)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    loader, total, done = DataLoader(rows, sampler=sampler), 0, False
    def clear():
        optimizer.zero_grad()
    def logged(loss):
        return loss.item()
    for epoch in range(flags.epochs):
        sampler.set_epoch(epoch)
        net.train()
        for x in loader:
{step}
        net.eval()

main()
"""
ZEROINGS = ("optimizer.zero_grad()", "clear()", "for hook in (clear, print): hook()")
UPDATES = (
    "loss.backward()\noptimizer.step()",
    "if flags.amp:\n    scaler.scale(loss).backward()\n    scaler.step(optimizer)\n"
    "    scaler.update()\nelse:\n    loss.backward()\n    optimizer.step()",
    "if {test}:\n    loss.backward()\nelse:\n    (loss * 2).backward()\noptimizer.step()",
)


def condition(rng):
    first, second, third = (f"{rng.choice(['flags', 'x'])}.f{rng.randrange(9)}" for _ in range(3))
    return f"({first} and not {second}) or {third}"


def training_program(rng):
    """A step among random exits. One of its lines may be missing, which is a real fault."""
    lines = ["net.reset()", rng.choice(ZEROINGS), "total += logged(loss)"]
    if rng.random() < 0.3:
        lines[rng.randrange(2)] = "pass"
    update = rng.choice(UPDATES).format(test=condition(rng))
    lines = [lines[0], "loss = net(x)", lines[1], update, lines[2]]
    for at in (0, 0, rng.choice([0, 2, 3]), len(lines) + 3):
        action = rng.choice(["break", "continue", "done = True"])
        test = rng.choice([condition(rng), f"done or {condition(rng)}"])
        at = at if at in (0, len(lines)) or action == "done = True" else 0
        lines.insert(at, f"if {test}:\n    {action}")
    return PROGRAM.format(step=indent("\n".join(lines), " " * 12))


def findings(source, path):
    found = torchlint.check_source(source, path=path, ignore=["TL5"])
    assert "TL006" not in [finding.code for finding in found]
    return {(finding.code, finding.location.line) for finding in found}


@pytest.mark.parametrize("seed", range(12))
def test_a_smaller_budget_finds_a_subset(seed, tmp_path, monkeypatch):
    rng, path = random.Random(seed), tmp_path / "train.py"
    (tmp_path / "pyproject.toml").write_text("[tool.torchlint]\n")
    source, start = training_program(rng), budget.Budget.__init__
    # A definition that no followed call reaches is checked on its own.
    allowed = findings(source, path) | findings(source[: source.index("def main")], path)
    for _ in range(5):
        steps, allowance = int(2 ** rng.uniform(3, 10)), rng.choice([1, 4, 40])
        monkeypatch.setattr(
            budget.Budget, "__init__", lambda self, logic, *_, n=steps: start(self, logic, n)
        )
        monkeypatch.setattr(budget, "SCANT", allowance)
        monkeypatch.setattr(budget, "AMPLE", rng.choice([allowance, 10_000]))
        assert findings(source, path) <= allowed, (steps, allowance, source)


AVERAGED = """
import torch
from torch import nn

def averaged():
    return nn.Linear(4, 1).requires_grad_(False)

def main():
    nn.Linear(4, 1)(torch.ones(4)).backward()
    for weight in averaged().parameters():
        weight.mul_(0.5)

main()
"""


def test_a_model_from_a_skipped_call_may_be_frozen(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "DEEPEST_CALL", 1)
    assert ("TL105", 11) not in findings(AVERAGED, tmp_path / "train.py")
