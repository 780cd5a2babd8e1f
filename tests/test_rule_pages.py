"""The examples on each rule's page do what the page says."""

import re

import pytest

from tests import programs
from torchlint.rules.registry import RULES

PRELUDE = """import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

"""
# The tracer's tests run the examples of TL8.
CODES = [code for code in RULES if not code.startswith(("TL0", "TL8"))]
# Their failing examples fail only on an old torch, as their pages say.
OLD_TARGETS = {"TL309": "1.11"}
# Their harm is time lost on a GPU, or a difference between processes, which one run cannot show.
UNSHOWN = {"TL418", "TL420", "TL421", "TL423"}
# Their examples work until torch removes a name or moves an internal module.
UNSHOWN |= {"TL503", "TL504"}
# The meta device, which stands in for a GPU, has no values to bring back.
FIXED_ON_META = {"TL704": "NotImplementedError: Cannot copy out of meta tensor; no data!"}
# Rules that are quiet without a target.
TARGETS = {**OLD_TARGETS, "TL506": "2.5", "TL513": "2.0"}


def block(code, heading, language="python"):
    section = rf"(?ms)^## {heading}\n(?:(?!^## ).)*?^```{language}\n(.*?)^```"
    match = re.search(section, RULES[code].page)
    return match and match[1]


def write(folder, heading):
    sources = {code: PRELUDE + block(code, heading) for code in CODES}
    settings = {code: f'select = ["{code}"]' for code in CODES}
    for code, target in TARGETS.items():
        settings[code] += f'\ntarget-torch = "{target}"'
    return programs.write(folder, sources, settings)


def outcome(folder, *options):
    findings = programs.lint(folder, *options)
    errors = programs.errors(folder, CODES)
    return {code: ([found for _, found, _ in findings[code]], errors[code]) for code in CODES}


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    return outcome(write(tmp_path_factory.mktemp("failing"), "Example"))


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    return outcome(write(tmp_path_factory.mktemp("corrected"), "Use instead"))


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    return outcome(write(tmp_path_factory.mktemp("fixed"), "Example"), "--fix", "--unsafe-fixes")


@pytest.mark.parametrize("code", CODES)
def test_example_fails_and_is_reported(code, failing):
    found, error = failing[code]
    assert code in found
    shown = block(code, "Error", "text")
    if code in OLD_TARGETS or code in UNSHOWN:
        assert error == ""
    elif shown:
        assert shown.strip() in error
        assert any(re.search(pattern, error) for pattern in RULES[code].errors)
    else:
        assert error.startswith("AssertionError")


@pytest.mark.parametrize("code", CODES)
def test_corrected_example_works_and_is_not_reported(code, corrected):
    assert corrected[code] == ([], "")


@pytest.mark.parametrize("code", CODES)
def test_a_fix_cures_the_example(code, failing, fixed):
    found, error = fixed[code]
    if RULES[code].fix == "none":
        assert found == failing[code][0]
    else:
        assert (found, error) == ([], FIXED_ON_META.get(code, ""))


@pytest.mark.parametrize("code", CODES)
def test_page_has_its_sections(code):
    headings = re.findall(r"(?m)^## (.*)", RULES[code].page)
    assert headings[-4:] == ["Example", "Use instead", "Fix safety", "Known misses"]
