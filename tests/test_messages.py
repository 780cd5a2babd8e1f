"""What a message quotes, and how sure it says that it is."""

import pytest

from torchlint import check_source
from torchlint.rules.quotes import quoted

MODEL = """import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = self.fc(x)
        {}
        return y


Net().cuda()
"""


def message(tmp_path, code, *lines):
    source = MODEL.format("\n        ".join(lines))
    [found] = check_source(source, path=tmp_path / "model.py", select=[code])
    return found.message


@pytest.mark.parametrize(
    ("code", "lines", "outcome"),
    [
        ("TL101", ["y = y.relu()", "y += 1"], "will raise"),
        ("TL101", ["y = y.relu()", "if len(x) > 2: y += 1"], "will raise"),
        ("TL101", ["if len(x) > 2: y = y.relu()", "y += 1"], "raises if both lines run"),
        ("TL106", ["y = y.chunk(2)[0]", "y += 1"], "will raise"),
        ("TL106", ["if len(x) > 2: y = y.chunk(2)[0]", "y += 1"], "raises on some paths"),
    ],
)
def test_only_a_certain_failure_will_raise(tmp_path, code, lines, outcome):
    assert f" {outcome};" in message(tmp_path, code, *lines)


def test_an_operator_is_named_by_its_symbol(tmp_path):
    assert "after `/` (line 12)" in message(tmp_path, "TL101", "z = x / y", "y += 1", "y = y + z")


def test_a_long_use_keeps_the_operand_that_is_at_fault(tmp_path):
    many = ", ".join(["y * 2"] * 8)
    lines = "mask = torch.ones(2, 4)", f"y = torch.cat([{many}, mask, {many}])"
    assert "... mask, ..." in message(tmp_path, "TL701", *lines)


def test_a_long_quotation_keeps_both_ends():
    shown = quoted("torch.autograd.grad(\n" + "    argument,\n" * 20 + "    create_graph=True,\n)")
    assert shown.startswith("`torch.autograd.grad(argument, ")
    assert shown.endswith(" create_graph=True)`") and len(shown) < 80


def test_a_quotation_without_spaces_is_bounded():
    assert len(quoted("f(" + "1," * 10_000 + "0)")) < 120
