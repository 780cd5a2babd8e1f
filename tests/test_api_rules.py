"""The TL5 rules: their table is true of the installed torch, and their fixes change no result."""

import importlib
import io
import subprocess
import sys
import textwrap
import warnings
from contextlib import redirect_stdout

import pytest
import torch

import torchlint
from tests import programs
from torchlint.core.diagnostics import ALSO_HERE
from torchlint.knowledge.api import old_names
from torchlint.rules.codes import defaults

# They report what the others hold back for a target, or for the lack of one.
BEYOND_THE_TARGET = ("TL512", "TL513")
CODES = ",".join(c for c in defaults() if c.startswith("TL5") and c not in BEYOND_THE_TARGET)
STATUSES = ("removed", "deprecated", "superseded", "private")
# tests/test_todays_torch.py has the rest, which need several ranks or torchvision.
ROWS = {
    old.name: old
    for old in old_names()
    if old.package == "torch" and ".distributed." not in old.name
}
DATA = """
torch.manual_seed(0)
a = torch.tensor([[2.0, 1.0], [1.0, 3.0]])
image = torch.rand(1, 1, 2, 2)
layer = torch.nn.Linear(2, 2)
layer(a).sum().backward()
"""
# A use of each name, by its last part. `{}` is the name, and the value is what a fix must keep.
USES = {
    "solve lstsq triangular_solve": "{}(a, a)",
    "eig symeig matrix_rank cholesky lu norm svd": "{}(a)",
    "qr": "{0}(a).Q, {0}(a).R",
    "rfft irfft fft ifft": "{}(a, 1)",
    "_six int_classes string_classes zero_gradients inf nan": "{}",
    "container_abcs": "{}.Mapping",
    "chain_matmul": "{}(a, a, a)",
    "lu_solve": "{}(a, *torch.linalg.lu_factor(a))",
    "range": "{}(0, 3)",
    "autocast": "{}().fast_dtype",
    "GradScaler": "{}(4.0).state_dict()",
    "custom_fwd": "{}(lambda ctx: 1, cast_inputs=torch.half)(layer)",
    "custom_bwd": "{}(abs).__wrapped__",
    "memory_cached max_memory_cached get_worker_info": "{}()",
    "uniform normal eye xavier_uniform xavier_normal kaiming_uniform kaiming_normal": "{}(a)",
    "orthogonal default_convert": "{}(a)",
    "constant sparse": "{}(a, 0.5)",
    "dirac": "{}(image)",
    "clip_grad_norm": "{}(layer.parameters(), 1.0), layer.weight.grad",
    "weight_norm make_functional make_functional_with_buffers": "{}(layer)",
    "combine_state_for_ensemble": "{}([layer])",
    "functional_call": "{}(layer, dict(), a)",
    "NLLLoss2d": "{}()(a, torch.tensor([0, 1]))",
    "Container": "{}()",
    "DistributedDataParallelCPU": "type({0}.__new__({0})).__name__",
    "upsample upsample_nearest upsample_bilinear": "{}(image, None, 2)",
    "UpsamplingNearest2d UpsamplingBilinear2d": "{}(4)(image)",
    "sdp_kernel": "{}()",
    "assert_allclose": "{}(a, a)",
    "_register_pytree_node": "{}(type('Node', (), dict()), list, list)",
    "impl_abstract": "callable({}('library::operator'))",
    "vmap grad grad_and_value jacrev jacfwd hessian functionalize": "{}(torch.logdet)(a{more})",
    "vjp": "{}(torch.sin, a)[0]",
    "jvp": "{}(torch.sin, (a,), (a,))",
    "ger": "{}(a[0], a[1])",
    "default_collate": "{}([a, a])",
}
USE = {name: use for names, use in USES.items() for name in names.split()}
# What the removed names gave, since they can no longer be run.
FORMER_RESULTS = {
    "torch.matrix_rank": "tensor(2)",
    "torch._six.container_abcs": "<class 'collections.abc.Mapping'>",
    "torch._six.inf": "inf",
    "torch._six.nan": "nan",
}


@pytest.fixture(autouse=True)
def outside_this_project(tmp_path, monkeypatch):
    """A text without a path belongs to the current folder, whose fixtures patch old names."""
    monkeypatch.chdir(tmp_path)


def program(name, style):
    module, _, member = name.rpartition(".")
    line, spelling = {
        "dotted": (f"import {name.partition('.')[0]}", name),
        "member": (f"from {module} import {member}", member),
        "alias": (f"from {module} import {member} as old", "old"),
    }[style]
    use = USE[member].format(spelling, more="[None]" * (member == "vmap"))
    imports = dict.fromkeys(["import torch", line])
    return "\n".join([*imports, DATA, f"print(repr(({use})))\n"])


def run(source):
    """What a program prints, and its warnings of deprecation."""
    printed = io.StringIO()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True) as caught, redirect_stdout(printed):
            warnings.simplefilter("always")
            exec(source, {})
    finally:
        torch.set_warn_always(False)
    # Forward-mode autograd loads parts of torch that warn about torch.jit.
    texts = [text for warning in caught if "torch.jit" not in (text := str(warning.message))]
    return printed.getvalue().strip(), [t for t in texts if "deprecated" in t or "renamed" in t]


def repeats(found):
    return [place.location.line for place in found.related if place.label == ALSO_HERE]


def resolve(name):
    module, _, member = name.rpartition(".")
    return getattr(importlib.import_module(module or "builtins"), member)


def check(folder, sources, *options, settings=None):
    """Each program's findings, and its text after `--fix`."""
    programs.write(folder, sources, settings)
    found = programs.lint(folder, "--jobs", "1", "--select", CODES, *options)
    programs.lint(folder, "--jobs", "1", "--select", CODES, "--fix", *options)
    return found, programs.read(folder)


@pytest.mark.parametrize("name", ROWS)
def test_row_is_true_of_the_installed_torch(name):
    old, source = ROWS[name], program(name, "member")
    assert not old.replacement or resolve(old.replacement) is not None
    if old.status == "removed" or (old.removed and torch.__version__ >= old.removed):
        error = r"removed|No module|cannot import|'module' object is not callable"
        with pytest.raises((ImportError, RuntimeError, TypeError), match=error):
            run(source)
        return
    assert bool(run(source)[1]) == (old.status == "deprecated")
    if old.status == "superseded":
        assert "deprecated" in resolve(name).__doc__
    if old.status == "private":
        assert resolve(name) is resolve(old.replacement)


# `torch.nn.utils.weight_norm.weight_norm` can only be imported.
STYLED = [
    (name, style)
    for name in ROWS
    for style in ("dotted", "member", "alias")
    if style != "dotted" or not name.endswith("weight_norm.weight_norm")
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    sources = {f"{name}-{style}": program(name, style) for name, style in STYLED}
    return folder, *check(folder, sources, "--target-torch", "2.13")


@pytest.mark.parametrize(("name", "style"), STYLED)
def test_row_is_reported_and_its_fix_keeps_the_result(name, style, table):
    _, found, fixed = table
    old, key, before = ROWS[name], f"{name}-{style}", program(name, style)
    assert {code for _, code, _ in found[key]} == {f"TL50{STATUSES.index(old.status) + 1}"}
    # A removed name's import has to go too, which is unsafe.
    if old.rewrite and (old.status != "removed" or old.rewrite == "name" or style == "dotted"):
        assert fixed[key] != before
        assert run(fixed[key]) == (FORMER_RESULTS.get(name) or run(before)[0], [])
    else:
        assert fixed[key] == before


def test_fixes_leave_no_import_missing_and_unsafe_ones_none_unused(table, tmp_path):
    sources = {f"{name}-{style}": program(name, style) for name, style in STYLED}
    programs.write(tmp_path, sources)
    programs.lint(tmp_path, "--select", CODES, "--fix", "--unsafe-fixes", "--target-torch", "2.13")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F"]
    for arguments in ([table[0], "--ignore", "F401"], [tmp_path]):
        result = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout


CHECKPOINT = "import torch\nfrom torch.utils.checkpoint import checkpoint, checkpoint_sequential\n"
VISION = "from torchvision import models\n"
# Each is a program for torch 2.4, and what `--fix` makes of it.
FIXED = {
    "import-swapped": (
        "def f():\n    from torch.cuda import amp\n    amp.GradScaler(), amp.autocast(False)\n",
        "def f():\n    import torch\n    from torch.cuda import amp\n"
        '    torch.amp.GradScaler("cuda"), '
        'torch.amp.autocast("cuda", dtype=torch.float16, enabled=False)\n',
    ),
    "import-split": (
        "from torch.utils.data.dataloader import (\n    DataLoader,\n    default_collate,\n)\n",
        "from torch.utils.data import default_collate\n"
        "from torch.utils.data.dataloader import (\n    DataLoader,\n)\n",
    ),
    "import-added-once": (
        "from torch import qr, ger\nqr(a), ger(a, a)\n",
        "import torch\nfrom torch import qr, ger\ntorch.linalg.qr(a), torch.outer(a, a)\n",
    ),
    "import-too-late": (
        "from torch import qr\nqr(a)\nimport torch\n",
        "from torch import qr\nqr(a)\nimport torch\n",
    ),
    "class-is-tested": (
        "from torch.cuda import amp\nisinstance(amp.GradScaler(), amp.GradScaler)\n",
        "from torch.cuda import amp\nisinstance(amp.GradScaler(), amp.GradScaler)\n",
    ),
    "suppressed-use": (
        "import torch\nfrom torch import qr\nqr(a)\nqr(b)  # noqa: TL502\n",
        "import torch\nfrom torch import qr\ntorch.linalg.qr(a)\nqr(b)  # noqa: TL502\n",
    ),
    "bare-decorator": (
        "import torch\n@torch.cuda.amp.custom_bwd\ndef f(): pass\n",
        'import torch\n@torch.amp.custom_bwd(device_type="cuda")\ndef f(): pass\n',
    ),
    "layout": (
        "import torch\ntorch.cuda.amp.autocast(\n    enabled=on,  # why\n)\n",
        'import torch\ntorch.amp.autocast(\n    "cuda", dtype=torch.float16,\n'
        "    enabled=on,  # why\n)\n",
    ),
    "checkpoint": (
        CHECKPOINT + "checkpoint(f, *xs), checkpoint_sequential(f, 2, x)\n",
        CHECKPOINT + "checkpoint(f, *xs, use_reentrant=True), "
        "checkpoint_sequential(f, 2, x, use_reentrant=True)\n",
    ),
    "pretrained": (
        VISION + "models.vgg16(True), models.alexnet(pretrained=a or b)\n"
        "models.detection.ssd300_vgg16(pretrained=False, pretrained_backbone=on)\n",
        VISION + 'models.vgg16(weights="IMAGENET1K_V1"), '
        'models.alexnet(weights="IMAGENET1K_V1" if (a or b) else None)\n'
        "models.detection.ssd300_vgg16(weights=None, "
        'weights_backbone="IMAGENET1K_FEATURES" if on else None)\n',
    ),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    sources = {name: before for name, (before, _) in FIXED.items()}
    return check(tmp_path_factory.mktemp("cases"), sources, "--target-torch", "2.4")


def test_what_the_target_gets_is_not_repeated_for_an_upgrade(tmp_path):
    source = "import torch\ntorch.load(f)\ntorch.qr(a)\ntorch.cuda.amp.autocast()\n"
    programs.write(tmp_path, {"m": source}, {"m": 'target-torch = "2.0"'})
    found = programs.lint(tmp_path, "--select", "ALL")["m"]
    assert [(line, code) for line, code, _ in found] == [(2, "TL506"), (3, "TL502"), (4, "TL513")]


@pytest.mark.parametrize("name", FIXED)
def test_fix(name, cases):
    assert cases[0][name]
    assert cases[1][name] == FIXED[name][1]


@pytest.mark.parametrize(
    "taken",
    [
        "from model import *",
        "from model import (clip,  # (new)\n    clip_grad_norm)",
        "import model\nclip, clip_grad_norm = model.clip, lambda *a: model.clip_grad_norm(*a)",
    ],
)
def test_import_stays_once_another_file_takes_it(taken, tmp_path):
    source = "import torch\nfrom torch.nn.utils import clip_grad_norm\n"
    source += "def clip(weights): return clip_grad_norm(weights, 1)\n"
    programs.write(tmp_path, {"m": source})
    programs.lint(tmp_path)  # what this caches must not decide the fix
    user = tmp_path / "m" / "user.py"
    user.write_text(f"{taken}\nclip([]), clip_grad_norm([], 1)\n")
    programs.lint(tmp_path, "--fix")
    assert "clip_grad_norm_(weights" in programs.read(tmp_path)["m"]
    subprocess.run([sys.executable, user], check=True, capture_output=True)


def in_project(folder, source, others, *options):
    """The findings and the fixed text of a program that has these files beside it."""
    programs.write(folder, {"m": source})
    for name, text in others.items():
        (folder / "m" / name).parent.mkdir(exist_ok=True)
        (folder / "m" / name).write_text(text)
    found = programs.lint(folder, "--select", CODES)["m"]
    programs.lint(folder, "--select", CODES, "--fix", *options)
    return found, programs.read(folder)["m"]


@pytest.mark.parametrize(
    ("requirement", "use", "codes", "is_fixed"),
    [
        ("torch==1.10", "torch.matrix_rank(a)", [], False),
        ("torch>=1.7", "torch.matrix_rank(a)", ["TL501"], False),
        ("torch>=1.8", "torch.matrix_rank(a)", ["TL501"], True),
        ("torch", "torch.matrix_rank(a)", ["TL501"], True),
        ("torch==2.13.0", "torch.qr(a)", ["TL502"], True),
        ("torch>=2.0", "torch.qr(a)", ["TL501"], True),
        ("torch<=2.2.2", "torch.cuda.amp.GradScaler()", [], False),
        ("torch<2.7", "torch.cuda.amp.GradScaler()", ["TL502"], False),
        ("torchvision==0.19.1", "torch.cuda.amp.GradScaler()", ["TL502"], True),
        ("torch<2.6", "torch.load(f)", ["TL506"], False),
    ],
)
def test_requirements_decide(tmp_path, requirement, use, codes, is_fixed):
    source = f"import torch\n{use}\n"
    found, fixed = in_project(tmp_path, source, {"requirements.txt": requirement})
    assert ([code for _, code, _ in found], fixed != source) == (codes, is_fixed)


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"README.md": "Tested with CUDA 10.2, PyTorch 1.9.0 and timm 0.4.9."}, False),
        ({"README.md": "- [PyTorch](https://pytorch.org) version 2.0"}, False),
        ({"INSTALL.rst": "conda install pytorch==1.8.0 torchvision"}, False),
        ({"docs/GETTING_STARTED.md": "* PyTorch 1.11+"}, False),
        ({"README.md": "Install `torch>=2.4`."}, True),
        ({"README.md": "It needs torch and functorch 1.13."}, True),
        ({"CHANGES.md": "Dropped torch 1.8."}, True),
        ({"README.md": "PyTorch 1.9", "requirements.txt": "torch<2.7"}, True),
    ],
)
def test_old_torch_in_the_instructions_withholds_advice(tmp_path, files, is_reported):
    source = "import torch\ntorch.cuda.amp.GradScaler()\n"
    found, fixed = in_project(tmp_path, source, files)
    assert [code for _, code, _ in found] == ["TL502"] * is_reported
    assert fixed == source


def test_instructions_neither_hide_an_error_nor_cause_a_report(tmp_path):
    source = "import torch\ntorch.matrix_rank(torch.load(f))\ntorch.cuda.amp.GradScaler()\n"
    found, _ = in_project(tmp_path, source, {"README.md": "PyTorch 1.13"})
    assert [code for _, code, _ in found] == ["TL501"]
    [later] = torchlint.check_paths(tmp_path, select=["TL513"])
    assert "GradScaler" in later.message


@pytest.mark.parametrize(
    ("other", "is_reported"),
    [
        ("import torch\nOLD = torch.__version__ < '2.1'", False),
        ("import torch.utils.checkpoint as c\nc.checkpoint = mine\nOLD = True", False),
        ("OLD = True  # torch.__version__", True),
    ],
)
def test_version_test_or_patch_in_another_file(tmp_path, other, is_reported):
    source = CHECKPOINT + "from compat import OLD\nif OLD: checkpoint(f, x)\n"
    found, _ = in_project(tmp_path, source, {"compat.py": other})
    assert bool(found) == is_reported


@pytest.mark.parametrize(
    ("saving", "value"),
    [
        ("torch.save({'options': Namespace()}, 'last.pt')", "False"),
        ("def main(a): torch.save(dict(a=a), 'last.pt')\nmain(parser.parse_args())", "False"),
        ("torch.save([torch.nn.Linear(1, 1)], path)", None),
        ("torch.save({'options': Namespace()}, 'other.pt')", "True"),
        ("torch.save({'options': vars(Namespace()), 'w': net.state_dict()}, 'last.pt')", "True"),
    ],
)
def test_load_is_not_restricted_where_the_project_saves_objects(tmp_path, saving, value):
    others = {
        "requirements.txt": "torch>=2.2",
        "train.py": f"import torch\nfrom argparse import Namespace\n{saving}",
    }
    source = "import torch\ntorch.load('last.pt')\n"
    found, fixed = in_project(tmp_path, source, others, "--unsafe-fixes")
    assert [code for _, code, _ in found] == ["TL506"]
    assert fixed == (source.replace(")", f", weights_only={value})") if value else source)


def test_name_without_a_fix_is_reported_once():
    source = "from torch.nn.utils import weight_norm\n" + "weight_norm(layer)\n" * 3
    [found] = torchlint.check_source(source, select=["TL502"])
    assert found.location.line == 2
    assert repeats(found) == [3, 4]


@pytest.mark.parametrize(
    ("before", "after", "stays"),
    [
        ("", "  # qr", False),
        ("__all__ = ['qr']\n", "", True),
        ("def f() -> 'qr.Result': pass\n", "", True),
        ("", "\nqr(b)  # noqa: TL502", True),
    ],
)
def test_only_an_unsafe_fix_removes_an_import_that_it_frees(before, after, stays):
    source = f"import torch\nfrom torch import qr\n{before}qr(a){after}\n"
    kept = source.replace("\nqr(a)", "\ntorch.linalg.qr(a)")
    assert torchlint.fix_source(source, target_torch="2.4").source == kept
    expected = kept if stays else kept.replace("from torch import qr\n", "")
    assert torchlint.fix_source(source, target_torch="2.4", unsafe_fixes=True).source == expected


def test_an_import_alone_in_its_block_stays():
    source = "import torch\nif x:\n    from torch import qr\nqr(a)\n"
    fixed = torchlint.fix_source(source, target_torch="2.4", unsafe_fixes=True).source
    assert fixed == source.replace("\nqr(a)", "\ntorch.linalg.qr(a)")


def test_an_imported_name_is_reported_once_and_fixed_everywhere():
    source = "import torch\nfrom torch.cuda.amp import autocast\n" + "autocast()\n" * 3
    [found] = torchlint.check_source(source, target_torch="2.4")
    assert [found.location.line, *repeats(found)] == [3, 4, 5]
    assert torchlint.fix_source(source, target_torch="2.4").source.count("torch.amp.autocast(") == 3


def test_to_tensor_becomes_two_transforms(tmp_path):
    imports = "import torch\nfrom torchvision.transforms import v2 as T\n"
    _, fixed = check(tmp_path, {"v2": imports + "T.ToTensor()"}, "--unsafe-fixes")
    assert fixed["v2"] == imports + "T.Compose([T.ToImage(), T.ToDtype(torch.float32, scale=True)])"


def test_autocast_keeps_its_dtype_inside_another(tmp_path):
    before = textwrap.dedent("""\
        import torch
        with torch.autocast("cpu", dtype=torch.float16), torch.cpu.amp.autocast():
            print((torch.eye(2) @ torch.eye(2)).dtype)
    """)
    _, fixed = check(tmp_path, {"nested": before}, "--target-torch", "2.4")
    assert run(fixed["nested"]) == (run(before)[0], [])


def test_stable_formulas_agree_on_ordinary_values(tmp_path):
    formulas = [
        "torch.log(a * 2 + 1.0)",
        "2 * (1 - torch.exp(-a)) ** 2",
        "torch.log(torch.exp(a).sum(1, keepdim=True))",
        "torch.log(torch.sum((a / 2).exp(), dim=0))",
    ]
    sources = {str(at): f"import torch{DATA}print({code})\n" for at, code in enumerate(formulas)}
    _, fixed = check(tmp_path, sources, "--unsafe-fixes")
    for name, before in sources.items():
        assert fixed[name] != before
        assert run(fixed[name]) == run(before)
