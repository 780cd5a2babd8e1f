"""The in-place rules and their safe fixes, measured on random models that torch labels."""

import pytest
import torch

from tests.programs.uses import are_alike, copy_on_save
from tests.random_models.generator import generate
from tests.random_models.labelling import Label, label, means_the_same, run
from tests.random_models.scoring import draw_samples, score

MODEL = """
import torch

class Model(torch.nn.Linear):
    def __init__(self, gated=False):
        super().__init__(4, 4)
        self.gated = gated

    def forward(self, x):
        y = torch.nn.functional.dropout(super().forward(x)).tanh()
        {}
        return y
"""


@pytest.fixture(scope="module")
def samples():
    torch.set_num_threads(1)
    return draw_samples(seed=0, count=400)


@pytest.fixture(scope="module")
def result(samples, tmp_path_factory):
    return score(samples, tmp_path_factory.mktemp("random_models"))


def test_linter_finds_failing_models(result):
    assert result.found_rate >= 0.95, result.missed


def test_linter_is_quiet_on_working_models(result):
    assert result.false_alarm_rate <= 0.01, result.false_alarms


def test_linter_cures_most_failing_models_with_safe_fixes(result):
    assert result.cured_rate >= 0.95, result.uncured


def test_linter_changes_no_output_or_gradient_with_safe_fixes(result):
    assert result.changed == []


def test_a_seed_determines_its_model():
    assert generate(7) == generate(7) != generate(8)


def test_both_labels_are_common(samples):
    assert 0.35 <= sum(sample.fails for sample in samples) / len(samples) <= 0.5


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("y += 1", Label.FAILING),
        ("if self.gated: y += 1", Label.FAILING),
        ("y = y + 1", Label.WORKING),
        ("self.weight += 1", Label.INVALID),
        ("y = y / 0", Label.INVALID),
    ],
)
def test_labels(statement, expected):
    assert label(MODEL.format(statement)) is expected


@pytest.mark.parametrize(
    ("original", "fixed", "same"),
    [
        ("y /= 1 + 2", "y = y / (1 + 2)", True),
        ("y /= 1 + 2", "y = y / 1 + 2", False),
        ("y[1:] *= 2", "y = y.clone(); y[1:] *= 2", True),
        ("z = y; z += 1", "z = y; z = z + 1", False),
        ("y *= 2", "y = y + y.detach()", False),
        ("y += self.bias", "y = y + self.bias", False),
        ("y += 1", "y = undefined + 1", False),
    ],
)
def test_comparison_tells_sound_fixes_from_wrong_ones(original, fixed, same):
    assert means_the_same(MODEL.format(original), MODEL.format(fixed)) is same


def test_reference_agrees_with_torchs_own():
    source = MODEL.format("y *= 2")
    expected = run(source, torch.autograd.graph.allow_mutation_on_saved_tensors)
    assert are_alike(expected, run(source, copy_on_save))
