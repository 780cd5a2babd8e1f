"""Programs, their configurations, and the level of what they run into."""

import json

import pytest

# Harmless alone: the write matters only if the class before it saves its result.
PARTS = """from torch import nn


class Saving(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x):
        return self.fc(x).sigmoid()


class Plain(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x):
        return self.fc(x)
"""
SHIFT = "def shift(y):\n    y += 1\n    return y\n"
TRAIN = "shift(net(torch.randn(2, 4))).sum().backward()"
TABLE = "from parts import Plain, Saving\nNETS = {'plain': Plain, 'saving': Saving}\n"
HYDRA = """import hydra
@hydra.main(config_path="conf", config_name="run")
def main(cfg):
    net = hydra.utils.instantiate(cfg.net)
    {}
if __name__ == "__main__":
    main()
"""
OPTIONS = "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument({})\n"


def project(workspace, script, files=()):
    ending = "" if "backward" in script else f"\n{TRAIN}\n"
    workspace.write("train.py", f"import torch\nfrom ops import shift\n{script}{ending}")
    for name, content in {"parts.py": PARTS, "ops.py": SHIFT, **dict(files)}.items():
        workspace.write(name, content)


def findings(workspace, *args):
    return json.loads(workspace.run("--format", "json", *args).out)


def named(finding, label):
    paths = [other["filename"] for other in finding["related"] if other["message"] == label]
    return [path.replace("\\", "/").rpartition("/")[2] for path in paths]


READERS = {
    "yaml": ("import yaml\nkind = yaml.safe_load(open('a.yaml'))['net']", "a.yaml", "net: {}"),
    "json": ("import json\nkind = json.load(open('a.json'))['net']", "a.json", '{{"net": "{}"}}'),
    "toml": (
        "import pathlib, tomllib\npath = pathlib.Path(__file__).parent / 'conf' / 'a.toml'\n"
        "kind = tomllib.loads(path.read_text())['net']",
        "conf/a.toml",
        "net = '{}'",
    ),
    "omegaconf": (
        "import os\nfrom omegaconf import OmegaConf as O\n"
        "path = os.path.join(os.path.dirname(__file__), 'a.yaml')\n"
        "kind = O.merge(O.load(path), O.from_cli()).net",
        "a.yaml",
        "names:\n  first: {}\nnet: ${{names.first}}",
    ),
    "python": (
        "from mmengine import Config\nkind = Config.fromfile('configs/a.py').model.type",
        "configs/a.py",
        "model = dict(type='{}')",
    ),
    "windows": (
        "import yaml\nkind = yaml.safe_load(open('a.yaml')).get('net', 'plain')",
        "a.yaml",
        "\ufeff# é\r\nextra: !include b.yaml\r\nnet: {}\r\n",
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_the_file_decides_and_the_cache_follows_it(workspace, reader):
    code, path, template = READERS[reader]
    project(workspace, f"{TABLE}{code}\nnet = NETS[kind]()", {path: template.format("plain")})
    assert findings(workspace) == []
    workspace.write(path, template.format("saving"))
    [finding] = findings(workspace)
    assert (finding["code"], finding["severity"]) == ("TL101", "error")
    assert named(finding, "run by this script") == ["train.py"]
    assert named(finding, "with this configuration") == [path.rpartition("/")[2]]


def test_each_shipped_file_is_a_way_to_run_and_a_new_one_is_noticed(workspace):
    script = OPTIONS.format("'--config', default='configs/a.yaml'")
    script += "import yaml\nnet = NETS[yaml.safe_load(open(parser.parse_args().config))['net']]()"
    files = {f"configs/{name}.yaml": f"net: plain\nrun: {name}_run" for name in "abcdefghij"}
    project(workspace, TABLE + script, files)
    assert findings(workspace, "--extend-select", "TL091") == []
    workspace.write("configs/z.yaml", "net: saving\nrun: z_run")
    [finding] = findings(workspace)
    assert named(finding, "with this configuration") == ["z.yaml"]


@pytest.mark.parametrize(("harmful", "codes"), [("second", []), ("third", ["TL101"])])
def test_values_keep_to_their_files_and_a_mode_may_be_another(workspace, harmful, codes):
    script = f"""import sys, yaml
given = yaml.safe_load(open(sys.argv[1]))
y = NETS[given["net"]]()(torch.randn(2, 4))
if given["mode"] == "{harmful}":
    y += 1
y.sum().backward()"""
    files = {"conf/a.yml": "net: saving\nmode: first", "conf/b.yml": "net: plain\nmode: second"}
    project(workspace, TABLE + script, files)
    assert workspace.run().codes == codes


def test_configurations_past_the_limit_are_counted(workspace):
    script = OPTIONS.format("'config'") + "import yaml\n"
    script += "print(yaml.safe_load(open(parser.parse_args().config)))\nnet = Plain()"
    files = {f"configs/{n}.yaml": f"a: 1\nb: 2\nflag{n}: true" for n in range(9)}
    project(workspace, TABLE + script, files)
    [finding] = findings(workspace, "--extend-select", "TL091")
    assert "3 of its configurations were left out" in finding["message"]


BOMB = "a0: &a0 {k: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    "rest",
    [BOMB, "a: &a [*a]", "a: [", "a: " + "[" * 50_000, "a:\n " + "- " * 50_000, "a: 2001-13-45"],
    ids=["bomb", "cycle", "broken", "brackets", "dashes", "date"],
)
def test_a_malformed_file_is_unknown(workspace, rest):
    script = "import parts, yaml\nnet = getattr(torch.nn, yaml.safe_load(open('a.yaml'))['net'])()"
    script += "\nshift(net(parts.Plain()(torch.randn(2, 4)))).sum().backward()"
    project(workspace, script, {"a.yaml": "net: Sigmoid\n"})
    assert workspace.run().codes == ["TL101"]
    workspace.write("a.yaml", f"net: Sigmoid\n{rest}")
    assert findings(workspace) == []


@pytest.mark.parametrize(
    ("override", "codes"), [("size: 4", ["TL101"]), ("net: {kind: plain}", [])]
)
def test_a_file_overrides_a_dataclass(workspace, override, codes):
    script = """from dataclasses import dataclass, field
from omegaconf import OmegaConf as O
@dataclass
class Net:
    kind: str = "saving"
@dataclass
class Run:
    net: Net = field(default_factory=Net)
net = NETS[O.merge(O.structured(Run()), O.load(O.from_cli().file)).net.kind]()"""
    project(workspace, TABLE + script, {"configs/a.yaml": override})
    assert workspace.run().codes == codes


def test_a_tag_runs_nothing(workspace):
    text = "net: saving\nmore: !!python/object/apply:os.mkdir [made]"
    project(workspace, f"{TABLE}{READERS['yaml'][0]}\nnet = NETS[kind]()", {"a.yaml": text})
    assert workspace.run().codes == ["TL101"] and not (workspace.root / "made").exists()


def test_hydra_composes_each_option_of_a_group(workspace):
    files = {
        "conf/run.yaml": "defaults:\n  - net: plain\n  - experiment: null\n  - _self_\nwidth: 4",
        "conf/net/plain.yaml": "_target_: parts.Plain\nwidth: ${width}",
    }
    project(workspace, HYDRA.format(TRAIN), files)
    assert findings(workspace) == []
    workspace.write(
        "conf/experiment/odd.yaml", "# @package _global_\nnet:\n  _target_: parts.Saving"
    )
    [finding] = findings(workspace)
    assert named(finding, "with this configuration") == ["odd.yaml"]


@pytest.mark.parametrize("most_files", [100, 0])
def test_a_file_that_only_a_target_leads_to_gets_the_same_alone(workspace, monkeypatch, most_files):
    monkeypatch.setattr("torchlint.project.index.configured._MOST_FILES", most_files)
    holder = "from torch import nn\n\nclass Holder(nn.Module):\n    def __init__(self, body):\n"
    holder += "        super().__init__()\n        self.body = body\n\n    def forward(self, x):\n"
    holder += "        y = self.body(x)\n        y += 1\n        return y\n"
    files = {
        "holder.py": holder,
        "conf/run.yaml": "net:\n  _target_: holder.Holder\n  body:\n    _target_: parts.Saving",
    }
    project(workspace, HYDRA.format("net(torch.randn(2, 4)).sum().backward()"), files)
    assert workspace.run("holder.py").findings == [("holder.py", 10, 9, "TL101")]
    assert findings(workspace, "holder.py") == findings(workspace)


@pytest.mark.parametrize(
    ("option", "lookup", "codes"),
    [
        ("default='plain'", "NETS[name]", ["TL101"]),
        ("default='plain', choices=['plain', 'other']", "NETS[name]", []),
        ("default='Plain'", "getattr(parts, name)", ["TL101"]),
        ("default='parts'", "importlib.import_module(name).Saving", ["TL101"]),
    ],
)
def test_an_option_chooses_among_entries(workspace, option, lookup, codes):
    script = OPTIONS.format(f"'--net', {option}") + "import importlib, parts\n"
    project(workspace, f"{TABLE}{script}name = parser.parse_args().net\nnet = {lookup}()")
    assert workspace.run().codes == codes


@pytest.mark.parametrize(
    ("registry", "decorator", "lookup"),
    [
        (
            "NETS = {}\ndef add(cls):\n    NETS[cls.__name__] = cls\n    return cls",
            "@add",
            "NETS[sys.argv[1]]()",
        ),
        (
            "from mmengine import Registry\nNETS = Registry('nets')",
            "@NETS.register_module()",
            "NETS.build(dict(type='Saving', width=4))",
        ),
    ],
)
def test_registries_are_filled_from_any_file(workspace, registry, decorator, lookup):
    parts = "from registry import *\n" + PARTS.replace("class ", f"{decorator}\nclass ")
    script = f"import sys, nets\nfrom registry import NETS\nnet = {lookup}"
    files = {"registry.py": registry, "nets/__init__.py": "from . import a", "nets/a.py": parts}
    project(workspace, script, files)
    assert workspace.run().codes == ["TL101"]


@pytest.mark.parametrize(("layer", "codes"), [("Saving", ["TL101"]), ("Plain", [])])
def test_layers_under_computed_names(workspace, layer, codes):
    script = f"""import sys
class Net(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.depth, self.other = depth, Saving()
        for i in range(1, depth):
            setattr(self, "stage" + str(i), {layer}())
    def forward(self, x):
        return getattr(self, f"stage{{self.depth - 1}}")(x)
net = Net(int(sys.argv[1]))"""
    project(workspace, TABLE + script)
    assert workspace.run().codes == codes


@pytest.mark.parametrize(("caught", "codes"), [("KeyboardInterrupt", ["TL308"]), ("Exception", [])])
def test_a_handler_around_the_program_hides_only_what_it_catches(workspace, caught, codes):
    script = "import torch\nnet = torch.nn.DataParallel(torch.nn.Linear(4, 4))\n"
    workspace.write("run.py", f"{script}try:\n    print(net.bias)\nexcept {caught}:\n    pass\n")
    assert workspace.run().codes == codes


def test_a_python_configuration_takes_names_from_others(workspace):
    files = {
        "configs/a.py": "with base():\n    from .parts.b import kind\nmodel = dict(type=kind)\n",
        "configs/parts/b.py": "from configs.c import name as kind\n",
        "configs/c.py": "name = 'saving'\n",
    }
    project(workspace, f"{TABLE}{READERS['python'][0]}\nnet = NETS[kind]()", files)
    [finding] = findings(workspace)
    assert named(finding, "with this configuration") == ["a.py"]


LIBRARY = """import torch

def used(a):
    torch.cuda.amp.autocast()
    return torch.symeig(a)

def unused(a):
    return torch.symeig(a)
"""


@pytest.mark.parametrize(
    ("script", "level"),
    [("run.py", "error"), ("test_run.py", "warning"), ("tests/a.py", "warning")],
)
def test_only_a_fault_that_a_program_reaches_is_an_error(workspace, script, level):
    workspace.write("library.py", LIBRARY)
    workspace.write(script, "import torch\nfrom library import used\nused(torch.eye(2))\n")
    levels = ["warning", level, "warning"]
    found = findings(workspace, "library.py")
    assert [each["severity"] for each in found] == levels
    assert named(found[1], "run by this script") == (["run.py"] if level == "error" else [])
    [run] = json.loads(workspace.run("--format", "sarif").out)["runs"]
    assert [result["level"] for result in run["results"]] == levels
    annotations = workspace.run("--format", "github").out.splitlines()
    assert [line.split()[0] for line in annotations] == [f"::{each}" for each in levels]
    assert workspace.run("--format", "full").out.count("^ error") == levels.count("error")
    assert workspace.run().status == 1


def test_a_program_that_never_trains_is_not_hit(workspace):
    workspace.write("parts.py", PARTS.replace("sigmoid()", "sigmoid().mul_(2)"))
    script = "import torch\nfrom parts import Saving\nwith torch.no_grad():\n"
    workspace.write("run.py", f"{script}    print(Saving()(torch.randn(2, 4)))\n")
    assert [each["severity"] for each in findings(workspace)] == ["warning"]


@pytest.mark.parametrize(("move", "level"), [("", "error"), (".cuda()", "warning")])
def test_a_program_whose_move_cures_a_write_to_a_buffer_is_not_hit(workspace, move, level):
    workspace.write(
        "parts.py",
        """import torch
class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.nn.Parameter(torch.zeros(4)))
    def forward(self, x):
        self.seen[0] = 1
        return x
""",
    )
    script = f"import torch\nfrom parts import Counting\nCounting(){move}(torch.ones(4))\n"
    workspace.write("run.py", script)
    assert [(each["code"], each["severity"]) for each in findings(workspace)] == [("TL105", level)]


@pytest.mark.parametrize(
    ("option", "test", "level"),
    [
        ("'--shift', action='store_true'", "args.shift", "warning"),
        ("'--shift', action='store_true'", "not args.shift", "error"),
        ("'--shift', action='store_false'", "args.shift", "error"),
        ("'--rate', default=0.0", "args.rate > 0", "warning"),
        ("'--rate', default=0.1", "args.rate > 0", "error"),
        ("'--mode', default='plain'", "args.mode in ('fast', 'slow')", "warning"),
        ("'--mode', default='slow'", "args.mode in ('fast', 'slow')", "error"),
        ("'--resume', default=''", "args.resume", "error"),
        ("'--local_rank', default=-1", "args.local_rank != -1", "error"),
        ("'--config'", "unseen.load(args.config).shift", "warning"),
        ("'--config'", "torch.cuda.is_available()", "error"),
    ],
)
def test_an_error_needs_no_option_changed(workspace, option, test, level):
    script = f"{TABLE}import unseen\n{OPTIONS.format(option)}args = parser.parse_args()\n"
    project(workspace, f"{script}net = Saving()\nif {test}:\n    {TRAIN}")
    [finding] = findings(workspace)
    assert (finding["severity"], named(finding, "run by this script")) == (level, ["train.py"])


def test_a_fix_that_would_edit_another_file_is_left_out(workspace):
    script = "import torch\nfrom ops import run\n" + "# A long file.\n" * 50
    script += "x = torch.nn.Linear(2, 2).bias * 2\nrun(lambda: x.sin(), x).sum().backward()\n"
    workspace.write("ops.py", "def run(wave, x):\n    y = wave()\n    x[0] = 1\n    return y\n")
    workspace.write("train.py", script)
    assert workspace.run("--fix").codes == ["TL101"]
    assert workspace.read("train.py").decode() == script


@pytest.mark.parametrize(
    ("test", "outcome"), [("True", "will raise"), ("torch.rand(1) > 0.5", "raises on some paths")]
)
def test_a_cast_that_only_some_runs_make_is_not_said_to_raise_in_all(workspace, test, outcome):
    script = f"import torch\nx = torch.ones(2)\nif {test}:\n    x = x.bfloat16()\nx.numpy()\n"
    workspace.write("train.py", script)
    [finding] = findings(workspace)
    assert finding["code"] == "TL707" and outcome in finding["message"]
