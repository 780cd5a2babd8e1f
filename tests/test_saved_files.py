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
LIFT = "import os\nos.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'\n"
FOREIGN = "import torch\ntorch.load(where())\n"
FETCH = "    torch.hub.download_url_to_file(where(), path)\n"
DATA = "    torch.hub.download_url_to_file(where(), 'data.zip')\n"
TRAIN = "import torch\nfrom nets import *\ntorch.save(torch.compile(Net()).state_dict(), where())\n"
SERVE = "import nets, torch\nnets.{}().load_state_dict(torch.load(where()){})\n"
SERVE_PATH = """import nets, torch
def serve(path):
{}    nets.Net().load_state_dict(torch.load(path))
"""
COMPILED = {"nets.py": NETS, "train.py": TRAIN, "serve.py": SERVE.format("Net", "")}
OWN_KEYS = NETS.replace("pass", "\n    def load_state_dict(self, state): pass", 1)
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


@pytest.mark.parametrize(
    ("files", "codes"),
    [
        (OBJECT, ["TL711"]),
        (OBJECT | {"requirements.txt": "torch>=2.2"}, ["TL711"]),
        (OBJECT | {"requirements.txt": "torch>=2.2,<2.6"}, ["TL506"]),
        (OBJECT | {"store.py": STORE.replace("    net.load", FETCH + "    net.load")}, ["TL512"]),
        (OBJECT | {"store.py": STORE.replace("    net.load", DATA + "    net.load")}, ["TL711"]),
        (OBJECT | {"main.py": LIFT + OBJECT["main.py"]}, ["TL512"]),
        (OBJECT | {"other.py": LIFT}, ["TL711"]),
        (OBJECT | {"main.py": MAIN.format("vars(argparse.Namespace())")}, ["TL512"]),
    ],
)
def test_a_load_gets_one_report(tmp_path, files, codes):
    assert [found.code for found in check(tmp_path, files)] == codes


def test_older_rule_still_reports_where_it_is_selected_alone(tmp_path):
    [found] = check(tmp_path, OBJECT | {"requirements.txt": "torch>=2.2"}, ["TL5"])
    assert found.code == "TL506" and "`argparse.Namespace()` (main.py, line 4)" in found.message


def test_a_load_of_another_file_is_not_told_to_change_the_save(tmp_path):
    files = {"requirements.txt": "torch==2.2", "other.py": FOREIGN}
    other = check(tmp_path, OBJECT | files)[-1].message
    assert (
        "if this is the file with `argparse.Namespace()`" in other
        and "save plain values" not in other
    )


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({}, 1),
        ({"serve.py": SERVE.format("Other", "")}, 0),
        ({"serve.py": SERVE_PATH.format("")}, 1),
        ({"serve.py": SERVE_PATH.format(DATA)}, 1),
        ({"serve.py": SERVE_PATH.format(FETCH)}, 0),
        ({"serve.py": SERVE.format("Net", ", strict=False")}, 0),
        ({"serve.py": SERVE.format("Net", "").replace("where()", "'theirs.pt'")}, 0),
        ({"export.py": TRAIN.replace("torch.compile", "")}, 0),
        ({"nets.py": OWN_KEYS}, 0),
    ],
)
def test_state_dict_is_paired_by_its_class(tmp_path, changes, count):
    found = check(tmp_path, COMPILED | changes, ["TL712"])
    assert len(found) == count
    assert all(each.related[0].location.path.endswith("train.py") for each in found)


def test_projects_side_by_side_are_not_paired(tmp_path):
    saving = "import argparse, torch\ntorch.save({'a': 1, 'b': argparse.Namespace()}, where())"
    loading = "import torch\nstate = torch.load(where())\nstate['a'], state['b']"
    files = {"one/save.py": saving, "one/load.py": loading, "two/load.py": loading}
    [found] = check(tmp_path, files, ["TL711"])
    assert found.location.path == str(tmp_path / "one" / "load.py")


@pytest.mark.parametrize(
    ("saving", "count"),
    [
        ("net = torch.compile(net)\nsave(net.state_dict())", 1),
        ("fast = torch.compile(net)\nsave(fast.state_dict())", 1),
        ("fast = torch.compile(net)\nsave(net.state_dict())", 0),
        ("raw = net\nnet = torch.compile(net)\nsave(raw.state_dict())", 0),
        ("net = torch.compile(net)\nsave(net._orig_mod.state_dict())", 0),
        ("net = torch.compile(net)\nsave(getattr(net, '_orig_mod', net).state_dict())", 0),
        ("net = torch.nn.DataParallel(net)\nsave(net.state_dict())", 1),
        ("net = torch.nn.DataParallel(net)\nsave((net.module if many() else net).state_dict())", 0),
        ("net = torch.compile(net)\nsave(gather(net) if many() else net.state_dict())", 1),
        ("state = torch.nn.DataParallel(net).state_dict()\nstrip(state)\nsave(state)", 0),
    ],
)
def test_a_prefix_counts_only_where_the_wrapper_is_saved(tmp_path, saving, count):
    start = "import functools, nets, torch\nnet = nets.Net()\n"
    start += "save = functools.partial(torch.save, f=where())\n"
    assert len(check(tmp_path, COMPILED | {"train.py": start + saving}, ["TL712"])) == count


@pytest.mark.parametrize(
    ("saving", "count"),
    [
        ("state['b'] = argparse.Namespace()\ntorch.save(state, 'run.pt')", 1),
        ("torch.save(state, 'run.pt')\nstate['b'] = argparse.Namespace()", 0),
        ("state['b'] = argparse.ArgumentParser().parse_args()\ntorch.save(state, 'run.pt')", 1),
        ("state['b'] = vars(argparse.ArgumentParser().parse_args())\nsave(state, 'run.pt')", 0),
        ("state['b'] = argparse.ArgumentParser().parse_args().__dict__\nsave(state, 'run.pt')", 0),
        ("state['b'] = torch.ones(2).numpy()\ntorch.save(state, f'{where()}/run.pt')", 1),
        ("state['b'] = collections.defaultdict(list)\ntorch.save(state, open('run.pt', 'wb'))", 1),
        ("state['b'] = torch.__version__\ntorch.save(state, 'run.pt')", 1),
        ("state['b'] = str(torch.__version__)\ntorch.save(state, 'run.pt')", 0),
    ],
)
def test_a_dict_is_saved_as_it_is_at_that_moment(tmp_path, saving, count):
    start = "import argparse, collections, torch\nfrom torch import save\n"
    files = {
        "save.py": f"{start}state = {{'a': 1}}\n{saving}\n",
        "load.py": "import torch\ntorch.load('run.pt')\n",
    }
    assert len(check(tmp_path, files, ["TL711"])) == count


@pytest.mark.parametrize(("files", "name"), [(OBJECT, "store.py"), (COMPILED, "serve.py")])
def test_a_file_that_loads_gets_the_same_report_alone(tmp_path, files, name):
    [found] = check(tmp_path, files, ["TL7"])
    assert list(torchlint.check_paths(tmp_path / name, select=["TL7"])) == [found]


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
