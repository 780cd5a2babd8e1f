"""The in-place rules, measured on a seeded sample of edits to real models."""

import inspect
from pathlib import Path

import pytest
import torch

from tests.random_models.labelling import Label
from tests.real_models.catalogue import MODELS
from tests.real_models.edits import edits_in
from tests.real_models.labelling import label
from tests.real_models.scoring import draw_samples, reported

# Importing and reading transformers would take most of the time that this test has.
SMALL = ["resnet", "squeezenet", "densenet", "shufflenet", "vision_transformer"]


def test_linter_tells_failing_edits_from_working_ones(tmp_path):
    torch.set_num_threads(1)
    samples = draw_samples(seed=0, count=20, models=SMALL)
    hits = reported(samples, tmp_path)
    failing = [sample for sample in samples if sample.fails]
    missed = [str(sample) for sample in failing if sample not in hits]
    assert (len(samples), len(failing)) == (20, 10)
    assert len(missed) <= 2, missed
    assert [str(sample) for sample in hits if not sample.fails] == []


def test_torch_labels_an_edit_and_the_library_is_put_back():
    path = Path(inspect.getfile(type(MODELS["resnet"]()[0])))
    edits = {edit.code.strip(): edit for edit in edits_in(path.read_text())}
    assert label("resnet", path, edits["x = self.layer2(x); x *= 0.5"]) is Label.FAILING
    assert label("resnet", path, edits["x = self.conv1(x); x *= 0.5"]) is Label.WORKING


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("x = y + x", {"x += y"}),
        ("x = y - x", set()),
        ("return x / 2", {"x /= 2; return x"}),
        ("return x.exp().sum()", {"return x.exp_().sum()"}),
        ("self.act = nn.ReLU()", {"self.act = nn.ReLU(inplace=True)"}),
        ("return F.relu(x, True)", set()),
        ("x = f(\n        y)", {"x = f(y); x *= 0.5"}),
    ],
)
def test_edits_keep_the_other_lines_where_they_are(statement, expected):
    source = f"def f():\n    {statement}\nend"
    edits = list(edits_in(source))
    assert {edit.code.strip() for edit in edits} == expected
    assert all(edit.apply(source).count("\n") == source.count("\n") for edit in edits)
