import json

import pytest
from samples import BUG, FAULTY

LIBRARY = "/opt/conda/lib/python3.8/site-packages"
FIRST_PARAMETER = """from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x, mask):
        x = x.to(next(self.parameters()).device)
        mask = mask.to(next(self.parameters()).dtype)
        return self.fc(x * mask)
"""
QUOTE = "mask = mask.to(next(self.parameters()).dtype)"
REPLICA_LOG = f"""  0%|     | 0/336 [00:00<?, ?it/s]\rTraceback (most recent call last):
  File "train.py", line 31, in <module>
    loss = model(x, mask)
  File "{LIBRARY}/torch/_utils.py", line 395, in reraise
    raise self.exc_type(msg)
StopIteration: Caught StopIteration in replica 0 on device 0.
Original Traceback (most recent call last):
  File "{LIBRARY}/torch/nn/modules/module.py", line 10, in __call__
    result = self.forward(*input, **kwargs)
  File "/home/ana/my work/text/encoder.py", line 11, in forward
    {QUOTE}
StopIteration
wandb: Waiting for W&B process to finish... (failed 1).
"""
DIALECTS = {
    "plain": REPLICA_LOG,
    "edited-since": REPLICA_LOG.replace("line 11", "line 4"),
    "torchrun": "".join(f"[rank{r}]: {ln}\n" for ln in REPLICA_LOG.split("\n") for r in (0, 1)),
    "coloured": "".join(f"12:00:01 | \x1b[31m{ln}\x1b[0m\n" for ln in REPLICA_LOG.split("\n")),
    "powershell": REPLICA_LOG.replace("/", "\\").replace("\n", "\r\n").encode("utf-16"),
    "json": json.dumps({"level": "error", "exception": REPLICA_LOG}),
    "wrapped": REPLICA_LOG.replace("in replica", "in rep\nlica").replace("\nStopIteration\n", "\n"),
    "one-line": "loss=0.25 " * 300 + " ".join(REPLICA_LOG.split()),
    "ipython": "File ~/text/encoder.py:11, in Encoder.forward(self, x, mask)\n"
    f"     10 x = 1\n---> 11 {QUOTE}\n\nStopIteration: ",
    "colab": f"/content/text/encoder.py in forward(self)\n---> 11 {QUOTE}\nStopIteration: ",
    "pytest": f"text/encoder.py:11: in forward\n    {QUOTE}\nE   StopIteration",
    "rich": f"│ /srv/text/encoder.py:11 in forward │\n│ │\n│ ❱ 11 │ │ {QUOTE} │\nStopIteration",
}
CHECKPOINTED = """from torch import nn
from torch.utils.checkpoint import checkpoint


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def block(self, x, size):
        return self.fc(x).view(size)

    def forward(self, x):
        return checkpoint(self.block, self.fc(x), (2, 2))
"""
NOT_A_TENSOR = (
    "TypeError: save_for_backward can only save variables, but argument 2 is of type tuple"
)
VERSION = "[torch.FloatTensor [768]] is at version 3; expected version 2 instead"


@pytest.mark.parametrize("log", DIALECTS.values(), ids=DIALECTS)
def test_nearest_finding_comes_first(workspace, log):
    for name in ("audio/encoder.py", "module.py", "text/encoder.py"):
        workspace.write(name, FIRST_PARAMETER)
    workspace.write("another_bug.py", FAULTY)
    workspace.write("error.log", log)
    outcome = workspace.run("--traceback", "error.log")
    assert (outcome.status, outcome.codes) == (1, ["TL301"] * 6)
    first, second, *_ = ((path, line) for path, line, *_ in outcome.findings)
    assert (first, second) == (("text/encoder.py", 11), ("text/encoder.py", 10))
    assert "Start at text/encoder.py:11:" in outcome.err


def test_file_that_a_frame_imports_comes_before_others(workspace):
    workspace.write("archive.py", FAULTY)
    workspace.write("model.py", FAULTY)
    workspace.write("train.py", "from model import Net\n\nloss = Net()(x)\nloss.backward()\n")
    log = f'  File "/srv/train.py", line 4, in <module>\nRuntimeError: {VERSION}'
    assert workspace.run("--traceback", "-", stdin=log).paths == ["model.py", "archive.py"]


def test_forward_call_from_anomaly_detection_outranks_the_backward(workspace):
    workspace.write("model.py", FAULTY)
    workspace.write("train.py", FAULTY)
    log = f"""UserWarning: Traceback of forward call that caused the error:
  File "/srv/model.py", line 11, in forward
    y = torch.sigmoid(self.fc(x))
 (Triggered internally at python_anomaly_mode.cpp:114.)
  Variable._execution_engine.run_backward(
Traceback (most recent call last):
  File "/srv/train.py", line 12, in main
RuntimeError: {VERSION}"""
    assert workspace.run("--traceback", "-", stdin=log).paths == ["model.py", "train.py"]


def test_replica_error_proves_data_parallel(workspace):
    source = FIRST_PARAMETER.partition("    def forward")[0].rstrip() + (
        "\n        self.scale = torch.ones(4)\n\n"
        "    def forward(self, x):\n        return self.fc(x) * self.scale\n"
    )
    workspace.write("m.py", f"import torch\n{source}")
    error = "RuntimeError: Expected all tensors to be on the same device"
    in_replica = f"Caught RuntimeError in replica 1 on device 1.\n{error}"
    assert workspace.run().codes == []
    assert workspace.run("--traceback", "-", stdin=in_replica).codes == ["TL305"]


def test_error_can_prove_an_old_torch(workspace):
    workspace.configure('target-torch = "2.4"')
    workspace.write("m.py", CHECKPOINTED)
    frame = f'File "{LIBRARY}/torch/utils/checkpoint.py", line 163, in checkpoint\n'
    for log in (NOT_A_TENSOR, frame + NOT_A_TENSOR):
        outcome = workspace.run("--traceback", "-", stdin=log)
        assert outcome.codes == ["TL201"] and "target is 1.8" in outcome.err
    from_a_function = f'File "ops.py", line 9, in scale\n    return Scale.apply(x)\n{NOT_A_TENSOR}'
    assert workspace.run("--traceback", "-", stdin=from_a_function).codes == []


def test_silenced_finding_is_still_a_cause(workspace):
    workspace.configure('ignore = ["TL1"]')
    workspace.write("m.py", FAULTY.replace(BUG, BUG + b"  # noqa"))
    assert workspace.run("--traceback", "-", "m.py", stdin=VERSION).codes == ["TL101"]


def test_nothing_found_lists_the_usual_causes(workspace):
    workspace.write("m.py", FAULTY)
    log = "AttributeError: 'CLIPEncoder' object has no attribute '_gradient_checkpointing_func'"
    outcome = workspace.run("--traceback", "-", stdin=log)
    assert (outcome.status, outcome.out) == (0, "")
    assert "found nothing" in outcome.err and "  TL202 Gradient checkpointing" in outcome.err


@pytest.mark.parametrize(
    ("log", "phrases"),
    [
        (
            "RuntimeError: NCCL Error 2: unhandled system error",
            ["cannot explain", "NCCL_DEBUG=INFO"],
        ),
        ("[rank0]: KeyError: '\x07lr'\nbye", ["log: KeyError: '\\x07lr'", "No rule is known"]),
        ("    raise StopIteration\n", ["no error"]),
        (b"\xff\x00" * 5000, ["no error"]),
    ],
    ids=["nccl", "unknown", "none", "binary"],
)
def test_error_that_no_rule_causes(workspace, log, phrases):
    workspace.write("m.py", FAULTY)
    outcome = workspace.run("--traceback", "-", "--format", "json", stdin=log)
    assert (outcome.status, outcome.out) == (0, "[]\n")
    assert all(phrase in outcome.err for phrase in phrases)


def test_missing_log(workspace):
    outcome = workspace.run("--traceback", "missing.log")
    assert outcome.status == 2 and "missing.log: cannot read the log" in outcome.err
