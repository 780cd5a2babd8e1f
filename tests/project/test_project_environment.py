import pytest

from torchlint.project.data_parallel import uses_data_parallel
from torchlint.project.environments import Environments
from torchlint.source.file import SourceFile

POETRY = "[tool.poetry.dependencies]\n"
WRAPS = "import torch\nmodel = torch.nn.DataParallel(model)\n"


def environment(path, text=""):
    return Environments().of(SourceFile(str(path), text))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("requirements.txt", "torch==1.10.2+cu113  # was 1.4", (1, 10)),
        ("requirements.txt", "Torch [extra] >= 1.7.*, <2, !=1.9", (1, 7)),
        ("requirements.txt", "torch>=2; python_version>'3.9'\ntorch~=1.13.0", (1, 13)),
        ("requirements.txt", "torch==2.1 --hash=sha256:99", (2, 1)),
        ("requirements.txt", "pytorch=1.7.1=py3.8_cuda11.0", (1, 7)),
        ("requirements.txt", "torch==1.8\r\n".encode("utf-16"), (1, 8)),
        ("requirements.txt", "torch\ntorchaudio==0.9\npytorch-lightning==1.2\n# torch==1", None),
        ("requirements.txt", "torch<2; python_version>='3.8'", None),
        ("requirements.txt", "-r requirements.txt\n-r pins/base.txt", (1, 5)),
        ("requirements/train.txt", "torch>1.8", (1, 8)),
        ("dev-requirements.in", "torch>=2.0", (2, 0)),
        ("setup.py", "# 'torch>=1.0'\nsetup(install_requires=['x', \"torch>=1.6\"])", (1, 6)),
        ("setup.cfg", "[options]\ninstall_requires =\n    torch>=1.9\n", (1, 9)),
        ("setup.cfg", "[options]\ninstall_requires = torch>=1.9\n", (1, 9)),
        ("pyproject.toml", '[project]\ndependencies = ["torch (>=2.2,<3)"]', (2, 2)),
        ("pyproject.toml", '[project.optional-dependencies]\npt = ["torch>=2.3"]', (2, 3)),
        ("pyproject.toml", '[project.optional-dependencies]\ndev = ["torch==2.3"]', None),
        ("pyproject.toml", POETRY + 'torch = "^2.1 || 1.12.1"', (1, 12)),
        ("pyproject.toml", POETRY + 'torch = [{version = "~2.4", python = ">=3.9"}]', (2, 4)),
        ("pyproject.toml", POETRY + 'torch = "*"', None),
        ("pyproject.toml", "project = 1", None),
        ("pyproject.toml", "[", None),
    ],
)
def test_declared_torch(tree, name, content, expected):
    root = tree({".git": "", "pins/base.txt": "torch==1.5", name: content})
    assert environment(root / "nets/m.py").torch == expected


def test_nearest_declaration_in_the_project_wins(tree):
    root = tree(
        {
            "requirements.txt": "diffusers==0.9",
            "p/.git": "",
            "p/requirements.txt": "torch==1.4\ntransformers>=4.30",
            "p/new/requirements.txt": "torch==2.1",
        }
    )
    found = environment(root / "p/new/m.py")
    assert (found.torch, found.libraries) == ((2, 1), {"transformers": (4, 30)})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (WRAPS, True),
        ("from common import *\nnn.DataParallel(m)", True),
        ("import torch as th\nth.nn.parallel.replicate(m, ids)", True),
        ("from torch.nn.parallel import (\n    gather,\n    data_parallel as dp,\n)\ndp(m)", True),
        ("import torch.nn.parallel as P\nP.data_parallel(m, x)", True),
        ("from torch.nn import *\nDataParallel(m)", True),
        ("from torch.nn import DataParallel\nclass Mine(DataParallel): pass", True),
        ("from torch.nn import DataParallel", False),
        ("isinstance(m, (nn.DataParallel, int))", False),
        ("nn.parallel.DistributedDataParallel(m)", False),
        ("from torch.nn.parallel import DistributedDataParallel as DP\nDP(m)", False),
        ("# nn.DataParallel(m)\n'''nn.DataParallel(m)'''", False),
        ("from flax.jax_utils import replicate\nreplicate(state)", False),
        ("import paddle\npaddle.DataParallel(m)", False),
    ],
)
def test_real_use_of_data_parallel(code, expected):
    assert uses_data_parallel(code) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".git": "", "tools/train.py": WRAPS}, True),
        ({".git": "", ".venv/lib.py": WRAPS}, False),
        ({".git": "", ".gitignore": "old/", "old/train.py": WRAPS}, False),
        ({"nets/train.py": WRAPS}, True),
        ({"nets/__init__.py": "", "train.py": WRAPS}, True),
        ({"nets/downloads/other/train.py": WRAPS}, False),
    ],
)
def test_search_covers_the_project_and_no_more(tree, files, expected):
    assert environment(tree(files) / "nets/m.py").uses_data_parallel == expected


def test_search_sees_unsaved_text(tree):
    assert environment(tree({".git": ""}) / "m.py", WRAPS).uses_data_parallel
