"""TL6 where the wrapper and the model are in different files."""

import pytest

MODEL = """from torch import nn
from torch.utils.checkpoint import checkpoint


class Net(nn.Module):
    def __init__(self, saves_memory):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
        self.spare = nn.Linear(4, 4)
        self.saves_memory = saves_memory

    def forward(self, x):
        if self.saves_memory:
            return checkpoint(self.head, self.body(x), use_reentrant=True)
        return self.head(self.body(x))
"""
SCRIPT = """from torch.nn.parallel import DistributedDataParallel
from model import Net


def train(loader, setting):
    model = DistributedDataParallel(Net({}), find_unused_parameters={})
    for batch in loader:
        model(batch).sum().backward()
"""


@pytest.mark.parametrize(
    ("saves_memory", "searches", "codes"),
    [("True", True, ["TL602"]), ("setting", True, []), ("False", False, ["TL601"])],
)
def test_the_report_is_on_the_wrap(workspace, saves_memory, searches, codes):
    workspace.write("model.py", MODEL)
    workspace.write("train.py", SCRIPT.format(saves_memory, searches))
    findings = workspace.run("--select", "TL6").findings
    assert findings == [("train.py", 6, 13, code) for code in codes]
