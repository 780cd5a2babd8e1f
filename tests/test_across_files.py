"""The fixes and related places of findings that need another file."""

import torchlint
from tests.programs.markers import marked

BASE = """
from torch import nn

class Base(nn.Module):
    @property
    def dtype(self):
        return next(self.parameters()).dtype
"""
SUBCLASS = """
from torch import nn
from parts import Base

class Model(Base):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x.to(self.dtype))
"""


def test_a_base_class_is_not_fixed_with_the_layers_of_a_subclass(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "parts.py").write_text(BASE)
    (tmp_path / "model.py").write_text(SUBCLASS)
    for checked in (tmp_path / "parts.py", tmp_path):
        [found] = torchlint.check_paths([checked], select=["TL3"])
        assert "next(self.parameters())" in BASE.split("\n")[found.location.line - 1]
        assert not (found.fix and found.fix.safe)
        assert any(other.location.path.endswith("model.py") for other in found.related)


def reports(found, name):
    return [(f.location.line, f.code) for f in found if f.location.path.endswith(name)]


CALLEE = """
import torch
from torch import nn

class Shift(nn.Module):
    def forward(self, x):
        x += 1
        return x

class Head(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.fc = body, nn.Linear(4, 4)

    def forward(self, x):
        y = self.body(x)
        y *= 2  # TL101
        return y

    def sample(self, x):
        y = self.fc(x).exp()
        y += 1
        return y

def descend(optimizer, loss):
    loss.backward()
    optimizer.step()
"""
CALLER = """
import torch
from torch import nn
from callee import Head, Shift, descend

judge, maker = nn.Linear(4, 4), Head(nn.Sequential(nn.Linear(4, 4), nn.Tanh()))
optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
fake = Shift()(maker(torch.randn(2, 4)).exp())  # TL101
later = judge(fake).sum()
descend(optimizer, judge(fake.detach()).sum())  # TL103
later.backward()

@torch.no_grad()
def show():
    return Head(None).sample(torch.randn(4))
"""


def test_a_caller_completes_a_finding_at_the_faulty_line(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "callee.py").write_text(CALLEE)
    alone = torchlint.check_paths([tmp_path], select=["TL1"])
    assert [finding.message[:8] for finding in alone] == ["`y += 1`"]

    (tmp_path / "caller.py").write_text(CALLER)
    for checked in (tmp_path / "callee.py", tmp_path):
        found = torchlint.check_paths([checked], select=["TL1"])
        assert reports(found, "callee.py") == marked(CALLEE)
        for finding in found[:1]:
            assert any(other.location.path.endswith("caller.py") for other in finding.related)
    assert reports(found, "caller.py") == marked(CALLER)
