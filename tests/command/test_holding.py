"""Whatever a rule holds back is counted, is not fixed, and can be shown."""

import pytest

MODEL = """import torch
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
    def forward(self, x):
        {}
        return super().forward(x)
"""
ON_CPU = MODEL.format("x = super().forward(x) + torch.ones(4)")
USES = "import torch\nfrom model import Net\n"
CASES = {
    "no GPU": ("TL701", "move the model", {"model.py": ON_CPU}),
    "moved to the CPU": (
        "TL701",
        "move the model",
        {"model.py": ON_CPU, "run.py": f"{USES}Net().to('cpu')\n"},
    ),
    "default device": (
        "TL701",
        "default device",
        {"model.py": ON_CPU, "run.py": f"{USES}torch.set_default_device('cuda')\nNet().cuda()\n"},
    ),
    "README": (
        "TL502",
        "names torch 1.13",
        {"model.py": "import torch\ntorch.cuda.amp.autocast()\n", "README.md": "PyTorch 1.13"},
    ),
}


SAMPLES = """import torch
class Net(torch.nn.Linear):
    def sample(self, steps):
        x = torch.randn(4)
        for _ in range(steps):
            x += self(x)
        return x
"""
COUNTS = """import torch
def count(x):
    return torch.arange(4, device=x.device) + torch.ones(4)
start = torch.ones(1).cuda()
"""
OPTIONAL = """import torch
from torch.utils.checkpoint import checkpoint
class Net(torch.nn.Module):
    def __init__(self, settings, recompute=False):
        super().__init__()
        self.settings, self.recompute, self.drop = settings, recompute, torch.nn.Dropout()
    def forward(self, x):
        if self.{}:
            return {}
        return x
"""


@pytest.mark.parametrize(
    ("code", "model"),
    [
        ("TL101", SAMPLES),
        ("TL701", COUNTS),
        ("TL414", OPTIONAL.format("settings.project", "torch.nn.Linear(4, 4)(x)")),
        (
            "TL217",
            OPTIONAL.format(
                "recompute",
                "checkpoint(self.drop, x, preserve_rng_state=False, use_reentrant=False)",
            ),
        ),
    ],
)
def test_code_that_no_program_is_seen_to_train_is_counted(workspace, code, model):
    workspace.write("model.py", model)
    outcome = workspace.run("model.py")
    assert outcome.codes == [] and f"add --extend-select {code}" in outcome.err
    assert workspace.run("model.py", "--extend-select", code).codes == [code]


@pytest.mark.parametrize(("code", "reason", "files"), CASES.values(), ids=CASES)
def test_a_finding_is_counted_and_shown_on_request(workspace, code, reason, files):
    for name, text in files.items():
        workspace.write(name, text)
    outcome = workspace.run("model.py", "--select", code, "--fix", "--unsafe-fixes")
    assert (outcome.status, outcome.codes) == (0, [])
    assert "Held back 1 finding " in outcome.err and reason in outcome.err
    assert workspace.read("model.py").decode() == files["model.py"]
    outcome = workspace.run("model.py", "--select", code, "--show-held-back")
    assert outcome.codes == [code] and "Held back" not in outcome.err


def test_a_script_that_moves_the_model_releases_its_finding(workspace):
    workspace.write("model.py", ON_CPU)
    workspace.write("run.py", f"{USES}def main(args):\n    Net().to(args.device)\n")
    assert workspace.run("model.py").codes == ["TL701"]


@pytest.mark.parametrize(
    ("cast", "codes"),
    [
        ("Net().half()", ["TL706"]),
        ("torch.nn.Sequential(Net()).to(torch.bfloat16)", ["TL706"]),
        ("Net(), torch.nn.Linear(4, 4).half()", []),
    ],
)
def test_a_cast_counts_for_its_own_model_alone(workspace, cast, codes):
    workspace.write("model.py", MODEL.format("x = x.float().cos()"))
    workspace.write("run.py", f"{USES}{cast}\n")
    assert workspace.run("model.py", "--select", "TL7").codes == codes


STATE = """import torch
class Filter:
    def __init__(self):
        self.mean = torch.zeros(4)
        self.scale = torch.ones(4).cuda()
    def apply(self):
        return self.mean * torch.ones(4).cuda()
    def export(self):
        return self.scale.numpy()
"""
RUNS_IT = "from state import Filter\nFilter().apply()\nFilter().export()\n"


@pytest.mark.parametrize("code", ["TL703", "TL704"])
@pytest.mark.parametrize(("caller", "is_shown"), [("run.py", True), ("test_it.py", False)])
def test_a_device_that_outlives_its_function_needs_a_program(workspace, code, caller, is_shown):
    workspace.write("state.py", STATE)
    workspace.write(caller, RUNS_IT)
    outcome = workspace.run(".")
    assert (code in outcome.codes) is is_shown
    assert ("no program is seen to bring the tensor there" in outcome.err) is not is_shown
    assert code in workspace.run(".", "--extend-select", code).codes


@pytest.mark.parametrize(("name", "codes"), [("steps.py", ["TL703"]), ("test_steps.py", [])])
def test_a_mismatch_within_one_function_is_shown_outside_tests(workspace, name, codes):
    source = "import torch\ndef test_sum():\n    return torch.ones(4) + torch.ones(4).cuda()\n"
    workspace.write(name, source)
    assert workspace.run(name).codes == codes
