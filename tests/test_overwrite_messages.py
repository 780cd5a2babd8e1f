"""TL101's message names what else it takes for the error to appear."""

import pytest

import torchlint

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
ATTENTION = """
class Attention(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.qkv, self.rate = nn.Linear(8, 24), rate

    def forward(self, x):
        q, k, v = self.qkv(x).view(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
"""


def check(tmp_path, program):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "model.py").write_text(HEAD + program)
    return torchlint.check_paths([tmp_path], select=["TL0", "TL1"])


@pytest.mark.parametrize(("rate", "needs_gpu"), [("0.0", False), ("0.1", True)])
def test_a_message_says_when_only_a_gpu_fails(rate, needs_gpu, tmp_path):
    write = f"""
        y = F.scaled_dot_product_attention(q, k, v, dropout_p={rate})
        y *= 0.5
        return y
"""
    [finding] = check(tmp_path, ATTENTION + write)
    assert ("will raise on a GPU" in finding.message) == needs_gpu


def test_a_message_says_that_a_dropout_needs_a_rate(tmp_path):
    program = """
class Net(nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.fc, self.drop = nn.Linear(4, 4), nn.Dropout(rate, inplace=True)

    def forward(self, x):
        return self.drop(self.fc(x).relu())
"""
    [finding] = check(tmp_path, program)
    assert "unless the rate is 0" in finding.message
