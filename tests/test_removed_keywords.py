"""TL514: its table is true of the installed libraries, and its fixes cure the call."""

import re

import pytest

import torchlint
from tests import programs
from torchlint.knowledge.removed_keywords import removed_keywords
from torchlint.rules.registry import RULES

PRELUDE = """import io, torch, torchvision
from torch.optim.lr_scheduler import StepLR
optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1, momentum=0.9)
image = torch.rand(3, 4, 4)
"""
ARGUMENTS = {
    "ConstantLR LinearLR PolynomialLR ReduceLROnPlateau": "optimizer",
    "CosineAnnealingLR CosineAnnealingWarmRestarts ExponentialLR StepLR": "optimizer, 2",
    "CyclicLR OneCycleLR": "optimizer, 0.1, 5",
    "LambdaLR MultiplicativeLR": "optimizer, float",
    "MultiStepLR": "optimizer, [2]",
    "SequentialLR": "optimizer, [StepLR(optimizer, 1)], []",
    "make_grid": "image",
    "save_image": "image, io.BytesIO(), 'png'",
    "RandomAffine RandomRotation": "10",
    "affine": "image, 10, [0, 0], 1.0, [0.0]",
    "rotate": "image, 10",
}
GIVEN = {name: given for names, given in ARGUMENTS.items() for name in names.split()}
VALUES = {"verbose": True, "range": (0, 1), "resample": 2, "fillcolor": 1}
CALLS = {
    f"{name}-{old.keyword}": (
        f"{PRELUDE}{name}({GIVEN[name.rpartition('.')[2]]}, {old.keyword}={VALUES[old.keyword]})\n"
    )
    for name, keywords in removed_keywords().items()
    for old in keywords
}
IMPORT = "from torch.optim.lr_scheduler import StepLR\n"


def test_each_keyword_raises_and_its_fix_runs(tmp_path):
    before = programs.errors(programs.write(tmp_path, CALLS), list(CALLS))
    assert [name for name in CALLS if not re.search(RULES["TL514"].errors[0], before[name])] == []
    assert not programs.lint(tmp_path, "--select", "TL514", "--target-torch", "2.7", "--fix")
    assert set(programs.errors(tmp_path, list(CALLS)).values()) == {""}


@pytest.mark.parametrize(
    ("call", "fixed"),
    [
        ("StepLR(o, 1, verbose=False)", "StepLR(o, 1)"),
        ("StepLR(o, verbose=False, step_size=1)", "StepLR(o, step_size=1)"),
        ("StepLR(\n    o,\n    1,\n    verbose=False,\n)", "StepLR(\n    o,\n    1,\n)"),
        ("StepLR(o, 1,  # why\n       verbose=False)", None),
        ("StepLR(o, 1, verbose=True)", None),
        ("StepLR(o, 1, verbose=ask())", None),
    ],
)
def test_safe_fix_changes_nothing_on_an_older_torch(call, fixed):
    result = torchlint.fix_source(IMPORT + call, select=["TL514"])
    assert result.source == IMPORT + (fixed or call)
    assert len(result.diagnostics) == (fixed is None)


@pytest.mark.parametrize(
    ("requirement", "code", "count"),
    [
        ("torch>=2.0", "StepLR(o, 1, verbose=True)", 1),
        ("torch<2.7", "StepLR(o, 1, verbose=True)", 0),
        ("torch", "try: StepLR(o, 1, verbose=True)\nexcept TypeError: StepLR(o, 1)", 0),
        ("torchvision==0.15.2", "import torchvision\ntorchvision.utils.make_grid(x, range=r)", 0),
        ("torch==2.1.0", "import torchvision\ntorchvision.utils.make_grid(x, range=r)", 1),
    ],
)
def test_requirements_and_fallbacks(tmp_path, requirement, code, count):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "requirements.txt").write_text(requirement)
    found = torchlint.check_source(IMPORT + code, path=tmp_path / "main.py", select=["TL514"])
    assert len(found) == count
