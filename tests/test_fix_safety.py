"""Safe fixes change nothing that works, in float32, bfloat16, autocast and no_grad.

The programs in fixtures/fixes tempt a fix into changing a result. The fixtures of TL1 that a safe
fix cures join them. With a copy of each saved tensor, a failing program runs as it was meant.
"""

from pathlib import Path

import pytest

from tests import programs
from tests.programs.uses import USES, verdict

FIXTURES = Path(__file__).parent / "fixtures"
TEMPTING = {path.stem: path.read_text() for path in sorted(FIXTURES.glob("fixes/*.py"))}
CURED = {
    path.stem: text
    for path in sorted(FIXTURES.glob("TL1*/*.bad.py"))
    if "# fix: safe" in (text := path.read_text())
}
SOURCES = TEMPTING | CURED
WITHOUT_SAFE_FIX = {
    "bind-before-defined",
    "first-param-called-in-init",
    "first-param-method-swaps-identity",
    "first-param-modules-spectral",
    "retain-grad",
    "save-copy-batchnorm-stat",
    "save-for-backward-subclass",
    "tensor-attr",
}
COMPARISON = "from tests.programs.uses import print_verdicts\nprint_verdicts({!r}, {!r})\n"
MODEL = """
import torch

class Model(torch.nn.Linear):
    def forward(self, x):
        y = super().forward(x).tanh()
        {}
        return y

model = Model(4, 4)
model(torch.randn(4, 4)).sum().backward()
"""


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = programs.write(tmp_path_factory.mktemp("fixed"), SOURCES)
    programs.lint(folder, "--select", "TL1,TL2,TL3", "--fix")
    return {name: text for name, text in programs.read(folder).items() if text != SOURCES[name]}


@pytest.fixture(scope="module")
def verdicts(fixed, tmp_path_factory):
    comparisons = {name: COMPARISON.format(SOURCES[name], text) for name, text in fixed.items()}
    folder = programs.write(tmp_path_factory.mktemp("compared"), comparisons)
    outcomes = programs.outcomes(folder, list(fixed))
    return {name: dict(zip(USES, out.split(), strict=True)) for name, (_, out) in outcomes.items()}


def test_which_programs_get_no_safe_fix(fixed):
    assert SOURCES.keys() - fixed.keys() == WITHOUT_SAFE_FIX


@pytest.mark.parametrize("name", sorted(SOURCES.keys() - WITHOUT_SAFE_FIX))
def test_a_safe_fix_keeps_values_dtypes_and_strides(name, verdicts):
    assert set(verdicts[name].values()) - {"unusable"} == {"same"}, verdicts[name]


@pytest.mark.parametrize(
    ("original", "fixed", "changed"),
    [
        ("y += 1", "y = y + 1", []),
        ("y /= 1 + 2", "y = y / 1 + 2", USES),
        ("y *= (x > 0).float()", "y = y * (x > 0).float()", ["bfloat16", "autocast"]),
        ("y += self.bias", "y = y + self.bias", ["autocast"]),
        ("y = y.t().masked_fill_(x > 0, 0)", "y = y.t().masked_fill(x > 0, 0)", USES),
        ("y *= 2", "y = y + y.detach()", ["float32", "bfloat16", "autocast"]),
    ],
)
def test_the_oracle_tells_sound_fixes_from_wrong_ones(original, fixed, changed):
    found = {use: verdict(MODEL.format(original), MODEL.format(fixed), use) for use in USES}
    assert found == {use: "changed" if use in changed else "same" for use in USES}
