"""A name that the project's modules pass on means the same to the interpreter and to every rule."""

import pytest

import torchlint
from torchlint.analysis.query.references import References
from torchlint.project.modules import Project
from torchlint.source.file import SourceFile

CHECKPOINT = "from torch.utils.checkpoint import checkpoint\n"
# How a file gets at the function, how it then spells it, and the modules on the way.
WAYS = {
    "from a module": ("from compat import checkpoint", "checkpoint", {"compat": CHECKPOINT}),
    "as an attribute": ("import compat", "compat.checkpoint", {"compat": CHECKPOINT}),
    "by a star": ("from compat import *", "checkpoint", {"compat": CHECKPOINT}),
    "renamed": (
        "from compat import rerun",
        "rerun",
        {"compat": "from torch.utils.checkpoint import checkpoint as rerun"},
    ),
    "assigned": (
        "from compat import rerun",
        "rerun",
        {"compat": "import torch.utils.checkpoint\nrerun = torch.utils.checkpoint.checkpoint"},
    ),
    "with its package": (
        "from compat import utils",
        "utils.checkpoint.checkpoint",
        {"compat": "from torch import utils"},
    ),
    "through a package": (
        "from kit import checkpoint",
        "checkpoint",
        {"kit/__init__": "from .checkpoint import checkpoint", "kit/checkpoint": CHECKPOINT},
    ),
    "through a submodule": (
        "from kit import compat",
        "compat.checkpoint",
        {"kit/__init__": "from . import compat", "kit/compat": CHECKPOINT},
    ),
}
MAIN = """{line}
import torch

{name}(torch.nn.Linear(4, 4), torch.ones(4)).sum().backward()
"""


def reports(folder, line, name, modules, code):
    for module, text in {"main": MAIN.format(line=line, name=name), **modules}.items():
        path = folder / f"{module}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text + "\n")
    (folder / "pyproject.toml").write_text("")
    return torchlint.check_paths([folder / "main.py"], select=[code])


# The first goes by what the interpreter runs, and the second by what the file spells.
@pytest.mark.parametrize("code", ["TL207", "TL505"])
@pytest.mark.parametrize("way", WAYS)
def test_both_kinds_of_rule_see_torchs_function(way, code, tmp_path):
    assert [found.location.line for found in reports(tmp_path, *WAYS[way], code)] == [4]


@pytest.mark.parametrize(
    "compat",
    [
        "def checkpoint(function, x):\n    return function(x)",
        "from compat import checkpoint",
        "from other_library import checkpoint",
        "from torch.utils.checkpoint import *",
        f"def setup():\n    {CHECKPOINT}",
        f"{CHECKPOINT}checkpoint = wrapped(checkpoint)",
        f"{CHECKPOINT}def patch():\n    global checkpoint\n    checkpoint = print",
        f"try:\n    from fairscale.nn import checkpoint\nexcept ImportError:\n    {CHECKPOINT}",
    ],
)
def test_another_function_of_that_name_is_not_torchs(compat, tmp_path):
    line, name, _ = WAYS["from a module"]
    assert not reports(tmp_path, line, name, {"compat": compat}, "TL505")


def test_no_module_is_lowered_to_learn_what_it_passes_on(tmp_path, monkeypatch):
    (tmp_path / "compat.py").write_text("import torch as th\n")
    project = Project()
    main = project.load(SourceFile(str(tmp_path / "main.py"), "from compat import th\nth.solve()"))
    monkeypatch.delattr(Project, "_lower")
    assert References(main, project).to({"torch.solve"})


def test_an_old_name_is_reported_where_it_is_spelled_and_gets_no_fix(tmp_path):
    modules = {"compat": "import torch as th\nfrom torch import symeig"}
    [found] = reports(tmp_path, "from compat import th", "th.solve", modules, "TL501")
    assert (found.location.line, found.fix) == (4, None)
    assert not reports(tmp_path, "from compat import symeig", "symeig", modules, "TL501")
