import pytest

from torchlint.project.data_parallel import uses_data_parallel
from torchlint.project.environments import Environments
from torchlint.source.file import SourceFile

WRAPS = "import torch\nmodel = torch.nn.DataParallel(model)\n"


def environment(path, text=""):
    return Environments().of(SourceFile(str(path), text))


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
