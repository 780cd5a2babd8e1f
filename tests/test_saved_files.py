"""TL711 and TL712 across files, and their facts held to torch."""

import importlib
import io
import pickle

import pytest
import torch

import torchlint
from torchlint.knowledge import saved_files as facts

STORE = """import torch
def save(path, net, options):
    torch.save({"net": net.state_dict(), "options": options}, path)
def restore(path, net):
    net.load_state_dict(torch.load(path)["net"])
"""
NETS = "from torch import nn\nclass Net(nn.Module): pass\nclass Other(nn.Module): pass\n"
MAIN = """import argparse, store
from nets import Net
net = Net()
store.save(where(), net, {})
store.restore(where(), net)
"""
OBJECT = {"store.py": STORE, "nets.py": NETS, "main.py": MAIN.format("argparse.Namespace()")}
FOREIGN = "import torch\ntorch.load(where())\n"
TRAIN = "import torch\nfrom nets import *\ntorch.save(torch.compile(Net()).state_dict(), where())\n"
SERVE = "import nets, torch\nnets.Net().load_state_dict(torch.load(where()))\n"
COMPILED = {"nets.py": NETS, "train.py": TRAIN, "serve.py": SERVE}
ARGUMENTS = {
    "Namespace SimpleNamespace Path defaultdict deque now get_state": (),
    "array asarray zeros ones mean average median std": ([1, 2],),
    "stack concatenate": ([[1], [2]],),
}
GIVEN = {name: given for names, given in ARGUMENTS.items() for name in names.split()}
NOT_INSTALLED = ("omegaconf.", "easydict.", "yacs.", "ml_collections.")


def check(folder, files, select=("TL506", "TL512", "TL7")):
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return torchlint.check_paths(folder, select=select)


def test_older_rule_still_reports_where_it_is_selected_alone(tmp_path):
    [found] = check(tmp_path, OBJECT | {"requirements.txt": "torch>=2.2"}, ["TL5"])
    assert found.code == "TL506" and "`argparse.Namespace()` (main.py, line 4)" in found.message


def test_a_load_of_another_file_is_not_told_to_change_the_save(tmp_path):
    files = {"requirements.txt": "torch==2.2", "other.py": FOREIGN}
    other = check(tmp_path, OBJECT | files)[-1].message
    assert (
        "if this is the file in which the project saves `argparse.Namespace()`" in other
        and "save plain values" not in other
    )


def test_a_prefix_is_shown_with_the_save_that_adds_it(tmp_path):
    [found] = check(tmp_path, COMPILED, ["TL712"])
    assert found.related[0].location.path.endswith("train.py")


def test_projects_side_by_side_are_not_paired(tmp_path):
    saving = "import argparse, torch\ntorch.save({'a': 1, 'b': argparse.Namespace()}, where())"
    loading = "import torch\nstate = torch.load(where())\nstate['a'], state['b']"
    files = {"one/save.py": saving, "one/load.py": loading, "two/load.py": loading}
    [found] = check(tmp_path, files, ["TL711"])
    assert found.location.path == str(tmp_path / "one" / "load.py")


def test_a_load_that_tests_for_each_key_is_paired_by_two(tmp_path):
    saving = "import argparse, torch\ntorch.save(dict(a=1, b=2, c=argparse.Namespace()), where())"
    loading = "import torch\nstate = torch.load(where())\nstate.get('a'), state.get('{}')"
    files = {"save.py": saving, "two.py": loading.format("b"), "one.py": loading.format("z")}
    [found] = check(tmp_path, files, ["TL711"])
    assert found.location.path == str(tmp_path / "two.py")


def resolve(name):
    package, *rest = name.split(".")
    found = importlib.import_module(package)
    for part in rest:
        found = getattr(found, part)
    return found


@pytest.mark.parametrize(
    "name", sorted(n for n in facts.REFUSED if not n.startswith(NOT_INSTALLED))
)
def test_torch_refuses_the_object(name):
    file = io.BytesIO()
    torch.save(resolve(name)(*GIVEN[name.rpartition(".")[2]]), file)
    with pytest.raises(pickle.UnpicklingError):
        torch.load(io.BytesIO(file.getvalue()))
