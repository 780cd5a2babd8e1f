"""What the rest of a project changes about the findings and the fixes of TL3."""

import json

import pytest

HEAD = "import torch\nfrom torch import nn\n"
MODEL = f"""{HEAD}
class Net(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        self.stem = nn.Linear(4, 4)

    def forward(self, x):
        return self.stem(x.to(next(self.parameters()).dtype))
"""
PLAIN_TENSOR = MODEL.replace("4)\n", "4)\n        self.mean = torch.ones(4)\n").replace(
    "x.to(next(self.parameters()).dtype)", "x - self.mean"
)
USES = f"{HEAD}from model import Net\n"
DDP = f"{USES}nn.parallel.DistributedDataParallel(Net())\n"
DATA_PARALLEL = f"{USES}nn.DataParallel(Net())\n"
UNRELATED = f"{HEAD}nn.DataParallel(nn.Linear(1, 1))\n"
TRAINER = f"{USES}from transformers import Trainer\ntrainer = Trainer(Net())\n"
ONE_GPU = f"{TRAINER}trainer.args._n_gpu = 1\n"
LIGHTNING = f"{USES}import pytorch_lightning as pl\npl.Trainer(strategy={{!r}}).fit(Net())\n"


def check(workspace, *scripts, options=(), model=MODEL):
    workspace.write("model.py", model)
    for number, script in enumerate(scripts):
        workspace.write(f"script{number}.py", script)
    return workspace.run(*options, "model.py")


@pytest.mark.parametrize(
    "scripts",
    [
        [DDP],
        [DDP, UNRELATED],
        [ONE_GPU],
        [f"{TRAINER}torch.distributed.init_process_group()\n"],
        [LIGHTNING.format("ddp")],
        [f"{USES}from accelerate import Accelerator\nAccelerator().prepare(Net())\n"],
        [f"{USES}import deepspeed\ndeepspeed.initialize(model=Net())\n"],
    ],
)
def test_a_finding_is_counted_where_no_replica_is_made(workspace, scripts):
    for _cold_then_warm in range(2):
        outcome = check(workspace, *scripts, options=["--fix"])
        assert (outcome.status, outcome.codes) == (0, [])
        assert "Held back 1 finding " in outcome.err and "--extend-select TL301" in outcome.err
        assert workspace.read("model.py").decode() == MODEL


@pytest.mark.parametrize(
    "scripts",
    [
        [],
        [DDP, DATA_PARALLEL],
        [DDP, TRAINER],
        [ONE_GPU, DATA_PARALLEL],
        [LIGHTNING.format("dp")],
        [f"{USES}# nn.parallel.DistributedDataParallel(Net())\n"],
    ],
)
def test_a_finding_is_shown_where_a_replica_may_be_made(workspace, scripts):
    outcome = check(workspace, *scripts)
    assert outcome.codes == ["TL301"] and "Held back" not in outcome.err


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        (["--extend-select", "TL301"], ["TL301"]),
        (["--select", "ALL"], ["TL301"]),
        (["--select", "TL3"], []),
        (["--extend-select", "TL302"], []),
    ],
)
def test_an_exact_code_reports_anywhere(workspace, options, codes):
    assert check(workspace, DDP).codes == []
    assert check(workspace, DDP, options=options).codes == codes


def test_a_silenced_finding_is_not_counted_and_its_comment_is_in_use(workspace):
    model = MODEL.replace("dtype))", "dtype))  # noqa: TL301")
    outcome = check(workspace, DDP, model=model, options=["--extend-select", "TL090"])
    assert outcome.codes == [] and "Held back" not in outcome.err


def test_a_new_script_releases_a_cached_finding(workspace):
    assert check(workspace, DDP).codes == []
    assert check(workspace, DDP, DATA_PARALLEL).codes == ["TL301"]


@pytest.mark.parametrize(
    ("scripts", "codes"),
    [
        ([UNRELATED], []),
        ([UNRELATED, f"{DDP}import script0\n"], []),
        ([f"{USES}Net()\nnn.DataParallel(nn.Linear(1, 1))\n"], []),
        ([f"{USES}nn.DataParallel(nn.Sequential(Net()))\n"], ["TL305"]),
        ([f"{USES}nn.parallel.data_parallel(Net(), torch.ones(4))\n"], ["TL305"]),
        ([f"{USES}Net()\nnn.DataParallel(torch.load('whole.pt'))\n"], ["TL305"]),
    ],
)
def test_data_parallel_counts_only_for_what_it_may_wrap(workspace, scripts, codes):
    found = check(workspace, *scripts, model=PLAIN_TENSOR, options=["--select", "TL3"])
    assert found.codes == codes


@pytest.mark.parametrize(
    ("script", "level"),
    [(DATA_PARALLEL, "error"), (TRAINER, "warning"), (f"{USES}net = Net()\n", "warning")],
)
def test_only_a_program_that_wraps_the_model_makes_an_error(workspace, script, level):
    script = script.replace("nn.DataParallel", "net = nn.DataParallel")
    script += "net = Net()\n" * ("Trainer" in script) + "net(torch.ones(4))\n"
    [finding] = json.loads(check(workspace, script, options=["--format", "json"]).out)
    assert finding["severity"] == level


def subclass(*lines):
    return "class Sub(Net):\n    def __init__(self):\n" + "".join(f"        {x}\n" for x in lines)


@pytest.mark.parametrize(
    "code",
    [
        "Net().stem = nn.Identity()",
        "net = Net()\ndel net.stem",
        "def put(net, layer):\n    net.stem = layer",
        "nn.utils.parametrizations.spectral_norm(Net().stem)",
        "from torch.nn.utils import prune\nprune.l1_unstructured(Net().stem, 'weight', 1)",
        "torch.ao.quantization.quantize_dynamic(Net())",
        "from peft import get_peft_model\nget_peft_model(Net(), None)",
        "def wrap(m, w):\n    for n, c in m.named_children():\n        m._modules[n] = w[c]",
        "def wrap(m, name):\n    setattr(m, name, nn.Sequential())",
        subclass("super().__init__()", "self.stem = nn.Sequential(nn.Linear(4, 4))"),
        subclass("super().__init__()", "self.gain = nn.Parameter(torch.ones(1))"),
        subclass("nn.Module.__init__(self)"),
        subclass("super(Net, self).__init__()"),
    ],
)
def test_no_parameter_is_named_safely_if_the_project_may_change_its_layer(workspace, code):
    outcome = check(workspace, USES + code, options=["--fix"])
    assert outcome.codes == ["TL301"] and "--unsafe-fixes" in outcome.err


@pytest.mark.parametrize(
    "code",
    [
        "Net().stem = nn.Linear(4, 8).cuda()",
        "Net().stem.weight = Net().stem.weight",
        "def copy(args, table):\n    for k, v in table.items():\n        setattr(args, k, v)",
        "class Other(nn.Module):\n    def __init__(self):\n        self.stem = nn.Identity()",
        subclass("super().__init__()", "self.stem = nn.Linear(8, 4)", "self.head = nn.ReLU()"),
    ],
)
def test_other_changes_leave_the_fix_safe(workspace, code):
    assert check(workspace, USES + code, options=["--fix"]).codes == []
    assert b"self.stem.weight.dtype" in workspace.read("model.py")


@pytest.mark.parametrize(
    ("count", "script", "is_safe"),
    [("2", "", True), ("depth", "", False), ("2", "Net().stem[0] = nn.Identity()", False)],
)
def test_a_listed_layer_must_always_be_there(workspace, count, script, is_safe):
    layers = f"nn.ModuleList([nn.Linear(4, 4) for _ in range({count})])"
    model = MODEL.replace("nn.Linear(4, 4)", layers).replace("self.stem(", "self.stem[0](")
    outcome = check(workspace, USES + script, model=model, options=["--fix"])
    assert outcome.codes == ([] if is_safe else ["TL301"])


@pytest.mark.parametrize(
    ("script", "codes"),
    [("", []), ("def note(model):\n    model.in_features = 1", ["TL308"])],
)
def test_going_through_module_is_unsafe_if_a_wrapper_may_get_the_attribute(
    workspace, script, codes
):
    model = f"{HEAD}net = nn.DataParallel(nn.Linear(4, 2))\nprint(net.in_features)\n"
    assert check(workspace, script, model=model, options=["--fix"]).codes == codes


@pytest.mark.parametrize(
    ("scripts", "is_shown"),
    [([], False), ([DDP], False), ([TRAINER], True), ([DATA_PARALLEL], True)],
)
def test_a_read_of_all_parameters_is_shown_only_where_replicas_are_made(
    workspace, scripts, is_shown
):
    model = MODEL.replace("next(self.parameters())", "self.state_dict()['stem.weight']")
    outcome = check(workspace, *scripts, model=model)
    assert outcome.codes == ["TL302"] * is_shown and ("Held back" in outcome.err) != is_shown
