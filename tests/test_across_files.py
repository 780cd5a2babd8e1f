"""Findings that need another file, in small files and in large ones, where calls are skipped."""

from textwrap import dedent

import pytest

import torchlint
from tests.programs.markers import marked

PARTS = (
    """
from torch import nn
from transformers import CLIPVisionModel

def stage(width, act=nn.ReLU):
    return nn.Sequential(nn.Linear(width, width), act())

def tower():
    return Tower()

class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.load()

    def load(self):
        self.clip = CLIPVisionModel.from_pretrained("clip")

class Squash(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = stage(4, nn.Tanh)

    def forward(self, x):
        return self.body(x)

class Assembled(nn.Module):
    def assemble(self):
"""
    + "        self.width = 4\n" * 30
    + """
        self.squash = nn.Tanh()

class Shift(nn.Module):
    def forward(self, x):
        x += 1
        return x

class Base(nn.Module):
    @property
    def dtype(self):
        return next(self.parameters()).dtype

def descend(optimizer, loss):
    loss.backward()
    optimizer.step()
"""
)
MODEL = """
class Model({base}):
    def __init__(self):
        super().__init__()
        self.a, self.b = {layers}

    def {method}(self, x):
{body}
"""


def model(layers, *lines, base="nn.Module", method="forward"):
    body = "\n".join(f"        {line}" for line in lines)
    return MODEL.format(base=base, layers=layers, method=method, body=body)


PROGRAMS = {
    "factory's tail": model("stage(4), None", "y = self.a(x)", "y += x  # TL101", "return y"),
    "factory's argument": model("stage(4, nn.GELU), None", "y = self.a(x)", "y += x", "return y"),
    "block's result": model("Squash(), None", "y = self.a(x)", "y *= 2  # TL101", "return y"),
    "block's write": model("nn.Linear(4, 4), Shift()", "return self.b(self.a(x).exp())  # TL101"),
    "one block's result, another's write": model(
        "Squash(), Shift()", "return self.b(self.a(x))  # TL101"
    ),
    "flag on a factory's model": model(
        "tower(), None", "self.a.clip.encoder.gradient_checkpointing = x  # TL202", method="switch"
    ),
    "long procedure that builds a layer": dedent("""
        class Net(Assembled):
            def __init__(self):
                super().__init__()
                self.assemble()
                self.linear = nn.Linear(4, 4)

            def forward(self, x):
                y = self.squash(self.linear(x))
                y += 1  # TL101
                return y
    """),
    "step in a helper": dedent("""
        maker, judge = stage(4), stage(4)
        optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
        fake = maker(torch.randn(2, 4))
        later = judge(fake).sum()
        descend(optimizer, judge(fake.detach()).sum())  # TL103
        later.backward()
    """),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_marked_lines_are_reported(name, tmp_path):
    source = f"import torch\nfrom torch import nn\nfrom parts import *\n{PROGRAMS[name]}"
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "model.py").write_text(source)
    for checked in (tmp_path / "model.py", tmp_path):
        found = torchlint.check_paths([checked], select=["TL1", "TL2", "TL3"])
        assert reports(found, "model.py") == marked(source)


def test_a_base_class_is_not_fixed_with_the_layers_of_a_subclass(tmp_path):
    subclass = model("nn.Linear(4, 4), None", "return self.a(x.to(self.dtype))", base="Base")
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "model.py").write_text(f"from torch import nn\nfrom parts import Base\n{subclass}")
    for checked in (tmp_path / "parts.py", tmp_path):
        [found] = torchlint.check_paths([checked], select=["TL3"])
        assert "next(self.parameters())" in PARTS.split("\n")[found.location.line - 1]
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


def test_a_gather_is_reported_only_where_it_meets_the_loss(tmp_path):
    files = {
        "pyproject.toml": "",
        "sharing.py": """
            import torch
            import torch.distributed as dist

            def gathered(x):
                parts = [torch.ones_like(x) for _ in range(dist.get_world_size())]
                dist.all_gather(parts, x)
                return torch.cat(parts)
        """,
        "losses.py": """
            import torch.nn.functional as F
            from sharing import gathered

            def contrast(a, b, labels):
                return F.cross_entropy(a @ gathered(b).t(), labels)
        """,
        "train.py": """
            import torch
            from losses import contrast

            net = torch.nn.Linear(4, 4)
            contrast(net(torch.ones(2, 4)), net(torch.rand(2, 4)), torch.arange(2)).backward()
        """,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(dedent(text))
    [found] = torchlint.check_paths([tmp_path], select=["TL6"])
    assert found.code == "TL606" and found.location.path.endswith("losses.py")
