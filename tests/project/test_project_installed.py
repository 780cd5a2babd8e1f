"""Finding an environment, and reading the libraries in it."""

import os
import sys

import pytest

import torchlint
from tests import programs
from torchlint.project.environments import Environments
from torchlint.source.file import SourceFile

SITE = "lib/python3.12/site-packages"
LAYERS = """import torch
from torch import nn

from .tools import double_

raise SystemExit("a library is never run")


class Gate(nn.Module):
    def __init__(self, config=None):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.config = config

    def forward(self, x):
        return self.fc(x).sigmoid()

    def plain(self, x):
        return self.fc(x) * 2

    def configured(self, x):
        return self.forward(x) if self.config.gated else self.plain(x)

    def faulty(self, x):
        y = self.fc(x).tanh()
        y += 1
        return y


def build():
    return Gate()
"""
LIBRARY = {
    "__init__.py": "".join(f"from .part{n} import *\n" for n in range(40)) + "from . import tools",
    **{f"part{n}.py": "" for n in range(40)},
    "part7.py": LAYERS,
    "tools.py": "import torch\ndef double_(x): return x.mul_(torch.tensor(2))",
}
USER = """import shelf
from torch import nn


class Net({base}):
    def __init__(self, config):
        super().__init__()
        self.own = nn.Linear(4, 4)
        self.part = {part}

    def forward(self, x):
        y = {use}
        {then}
        return y
"""


def user(use="self.part(x)", then="y += 1", part="shelf.Gate()", base="nn.Module"):
    return USER.format(use=use, then=then, part=part, base=base)


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)


@pytest.fixture
def root(tree):
    return tree({".git": "", **{f".venv/{SITE}/shelf/{name}": x for name, x in LIBRARY.items()}})


def found(root, source, **options):
    reports = torchlint.check_source(source, path=root / "m.py", **options)
    assert {report.location.path for report in reports} <= {str(root / "m.py")}
    return [(report.location.line, report.code) for report in reports]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (user(), [(13, "TL101")]),
        (user(part="shelf.build()"), [(13, "TL101")]),
        (user(part="shelf.Gate.from_pretrained('name')"), [(13, "TL101")]),
        (user(base="shelf.Gate", use="super().forward(x)"), [(13, "TL101")]),
        (user("self.own(x).exp()", "shelf.tools.double_(y)"), [(13, "TL101")]),
        (user("self.own(x)", "shelf.tools.double_(y)"), []),
        (user("self.part.plain(x)"), []),
        (user("self.part.configured(x)", part="shelf.Gate(config)"), []),
        (user("self.part.faulty(x)", "pass"), []),
        (user(part="shelf.Absent()"), []),
    ],
    ids=range(10),
)
def test_library_is_read_and_only_the_users_file_is_reported(root, source, expected):
    assert found(root, source) == expected


def test_star_imports_may_circle(root, tree):
    circle = "".join(f"from ..ring{n} import *\n" for n in range(9))
    files = {f"ring{n}/__init__.py": circle for n in range(9)}
    files["__init__.py"] = "from .ring0 import *"
    tree({f".venv/{SITE}/shelf/{name}": text for name, text in files.items()})
    assert found(root, user()) == []


def test_without_an_environment_nothing_is_known(root):
    (root / ".venv").rename(root.parent / "env")
    assert found(root, user()) == []
    assert found(root, user(), python=root.parent / "env") == [(13, "TL101")]


@pytest.mark.parametrize("harmless", ["", LAYERS.replace(".sigmoid()", " * 3")], ids=range(2))
def test_findings_follow_the_library_and_fixes_leave_it_alone(root, harmless):
    library = root / ".venv" / SITE / "shelf/part7.py"
    (root / "model.py").write_text(user("self.part(self.part.faulty(x))"))

    def run(*options):
        programs.lint(root, f"--cache-dir={root / 'cache'}", *options)
        return (root / "model.py").read_text()

    library.write_text(harmless)
    assert "y += 1" in run("--fix", "--unsafe-fixes")
    library.write_text(LAYERS)
    assert "y += 1" not in run("--fix", "--unsafe-fixes")
    assert library.read_text() == LAYERS


def sites(root, python=None):
    environment = Environments().of(SourceFile(str(root / "p/m.py"), ""), python=python)
    return [site.removeprefix(f"{root}/") for site in environment.site_folders]


@pytest.mark.parametrize(
    ("with_torch", "expected"),
    [("a b .venv", "a"), ("b .venv", "b"), (".venv", ".venv"), ("", "a")],
)
def test_first_environment_with_torch_is_taken(tree, monkeypatch, with_torch, expected):
    packages = {
        name: "torch" if name in with_torch.split() else "x" for name in ("a", "b", ".venv")
    }
    root = tree({".git": "", **{f"{name}/{SITE}/{x}/a.py": "" for name, x in packages.items()}})
    monkeypatch.setenv("VIRTUAL_ENV", str(root / "a"))
    monkeypatch.setenv("CONDA_PREFIX", str(root / "b"))
    assert sites(root) == [f"{expected}/{SITE}"]


@pytest.mark.parametrize(
    ("python", "site"),
    [
        ("e/bin/python", f"e/{SITE}"),
        ("e/Scripts/python.exe", "e/Lib/site-packages"),
        ("e/python.exe", "e/Lib/site-packages"),
        ("usr/bin/python3", "usr/lib/python3/dist-packages"),
    ],
)
def test_layouts(tree, python, site):
    root = tree({python: "", f"{site}/a.py": ""})
    assert sites(root, str(root / python)) == [site]


@pytest.mark.parametrize("prefix", ["p/venv", "p/.pixi/envs/default", "p/.pixi/envs/gpu", ".venv"])
def test_environments_of_the_project_and_its_workspace(tree, monkeypatch, prefix):
    monkeypatch.setattr(os, "environ", {})
    files = {"pyproject.toml": "tool.uv.workspace.members = ['p']", "p/pyproject.toml": ""}
    assert sites(tree({**files, f"{prefix}/{SITE}/a.py": ""})) == [f"{prefix}/{SITE}"]


def test_hook_finds_the_environment_that_was_active(tree, monkeypatch):
    root = tree({f"{name}/{SITE}/torch/a.py": "" for name in ("mine", "conda")})
    tree({f"hook/{SITE}/a.py": "", "hook/pyvenv.cfg": "", "mine/pyvenv.cfg": ""})
    variables = {"VIRTUAL_ENV": f"{root}/hook", "CONDA_PREFIX": f"{root}/conda", "PRE_COMMIT": "1"}
    path = os.pathsep.join(f"{root}/{name}/bin" for name in ("hook", "mine", "conda"))
    monkeypatch.setattr(os, "environ", {**variables, "PATH": path})
    assert sites(root) == [f"mine/{SITE}"]


def test_folder_left_by_an_uninstall_does_not_hide_an_editable_library(root, tmp_path):
    site = root / ".venv" / SITE
    (tmp_path / "clone").mkdir()
    (site / "shelf").rename(tmp_path / "clone/shelf")
    (site / "shelf/__pycache__").mkdir(parents=True)
    (site / "shelf.pth").write_text(str(tmp_path / "clone"))
    assert found(root, user()) == [(13, "TL101")]


def test_path_files_and_the_system_packages_count(tree):
    root = tree({f"e/{SITE}/a.pth": "import os\n../../../../src\nabsent", "src/a.py": ""})
    tree({f"e/{SITE}/own.pth": str(root / "p"), "p/m.py": ""})
    settings = f"home = {root}/usr/bin\ninclude-system-site-packages = true"
    tree({"e/pyvenv.cfg": settings, f"usr/{SITE}/a.py": ""})
    assert sites(root, str(root / "e")) == [f"e/{SITE}", "src", f"usr/{SITE}"]


def test_setting_is_relative_to_its_file_and_must_name_an_environment(root):
    (root / ".venv").rename(root / "env")
    (root / "pyproject.toml").write_text('[tool.torchlint]\npython = "env"')
    assert found(root, user()) == [(13, "TL101")]
    with pytest.raises(torchlint.ConfigurationError, match="found no site-packages"):
        found(root, user(), python=root / "pyproject.toml")


REAL = """import torch
from torch import nn
from torchvision import models
from transformers import BertConfig, BertModel

small = dict(vocab_size=9, hidden_size=12, num_hidden_layers=1, intermediate_size=8)
"""
BERT = "BertModel(BertConfig(**small))(torch.ones(2, 3, dtype=torch.long))"
STAGE = "models.resnet18().layer1(torch.ones(2, 64, 4, 4))"
SAVED = {f"{BERT}.pooler_output": True, f"{BERT}[0]": False, STAGE: True}


def test_real_libraries_agree_with_torch(tmp_path):
    sources = {
        str(n): f"{REAL}y = {made}\ny *= 2\ny.sum().backward()\n" for n, made in enumerate(SAVED)
    }
    programs.write(tmp_path, sources)
    errors = programs.errors(tmp_path, list(sources))
    reports = programs.lint(tmp_path, "--jobs=1", "--select=TL1", f"--python={sys.executable}")
    for name, is_saved in zip(sources, SAVED.values(), strict=True):
        assert "inplace operation" in errors[name] if is_saved else not errors[name]
        assert [code for _, code, _ in reports[name]] == ["TL101"] * is_saved
