"""What torchlint knows and advises is true of the installed torch, whichever recent one that is."""

import ast
import inspect
import re
from pathlib import Path
from types import FunctionType

import pytest
import torch
import torch.distributed as dist

import torchlint
from tests import programs
from tools.api_table import DOTTED, deprecation, missing_rows, resolve
from torchlint.knowledge import distributed
from torchlint.knowledge.api import old_names
from torchlint.rules.registry import RULES

INSTALLED = tuple(map(int, torch.__version__.split(".")[:2]))
OLD = {old.name: old for old in old_names()}
SOURCE = Path(torchlint.__file__).parent


def test_table_has_every_deprecation():
    assert list(missing_rows()) == []


@pytest.mark.parametrize("name", [name for name in OLD if ".distributed." in name])
def test_distributed_row_is_true(name):
    old = OLD[name]
    assert bool(deprecation(resolve(name))) == (old.since <= INSTALLED < (old.restored or (99,)))
    assert resolve(old.replacement) or old.available > INSTALLED


def test_torchvision_rows_are_true(tmp_path):
    rows = [old for old in OLD.values() if old.package == "torchvision"]
    checks = [f"assert resolve({old.name!r}) is None, {old.name!r}" for old in rows]
    checks += [f"assert resolve({old.replacement!r})" for old in rows if old.replacement]
    source = "\n".join(["import importlib, torchvision", inspect.getsource(resolve), *checks])
    programs.write(tmp_path, {"rows": source})
    assert not programs.errors(tmp_path, ["rows"])["rows"]


def test_collectives_are_all_known_with_the_position_of_their_group():
    for name, function in vars(dist).items():
        if type(function) is FunctionType and "async_op" in inspect.signature(function).parameters:
            assert f"torch.distributed.{name}" in distributed.COLLECTIVES or name[0] == "_"
    for name, position in distributed.COLLECTIVES.items():
        if position >= 0 and (function := resolve(name)):
            assert list(inspect.signature(function).parameters)[position] == "group", name


def advice():
    """Where each piece stands, and its text."""
    for old in OLD.values():
        yield old.name, f"{old.replacement} {old.note}"
    for code, rule in RULES.items():
        for example in re.findall(r"(?ms)^## Use instead\n(.*?)^## ", rule.page):
            yield code, re.sub(r"from (\S+) import (\w+)", r"\1.\2", example)
    for path in SOURCE.rglob("*.py"):
        if {"rules", "tracebacks", "trace", "output"} & set(path.relative_to(SOURCE).parts):
            for node in ast.walk(ast.parse(path.read_text())):
                text = node.value if isinstance(node, ast.Constant) else None
                # A name alone is looked for, and a text of several lines is a page.
                if isinstance(text, str) and " " in text and "\n" not in text:
                    yield path.name, text
    gathers = distributed.GATHERS_WITH_GRADIENTS
    yield "TL606", next(name for since, name in gathers.items() if since <= INSTALLED)


def test_no_advice_names_a_deprecated_function():
    named = {(place, name) for place, text in advice() for name in DOTTED.findall(text)}
    assert ("TL606", "torch.distributed.nn.functional.all_gather") not in named and len(named) > 50
    assert not {
        (place, name)
        for place, name in named
        if name in OLD or (name.startswith("torch.") and deprecation(resolve(name)))
    }


GATHER = "import torch.distributed as dist\ndist.all_gather_into_tensor(a, b)\n"
VISION = "from torchvision.transforms.functional_tensor import rgb_to_grayscale\n"


@pytest.mark.parametrize(
    ("requirement", "source", "expected"),
    [
        ("torch>=2.13", GATHER, "dist.all_gather_single(a, b)"),
        ("torch>=2.16", GATHER, None),
        ("torch", GATHER, None),
        ("torch", VISION, "from torchvision.transforms.functional import rgb_to_grayscale"),
        ("torch==2.1", VISION, None),
        ("torchvision==0.2.1", VISION, None),
    ],
)
def test_requirements_decide_about_recent_names(tmp_path, requirement, source, expected):
    (tmp_path / "requirements.txt").write_text(requirement)
    (tmp_path / "m.py").write_text(source)
    assert bool(torchlint.check_paths([tmp_path])) == bool(expected)
    programs.lint(tmp_path, "--fix", "--unsafe-fixes")
    assert (expected or source) in (tmp_path / "m.py").read_text()
