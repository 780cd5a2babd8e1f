import io
import itertools
import json
import re

import pytest
from samples import BUG, FAULTY

from torchlint.tracebacks.diagnosis import diagnose
from torchlint.tracebacks.log import read_log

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
    assert workspace.run("--traceback", "-", stdin=error).codes == ["TL702"]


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


def traceback(error, *frames):
    lines = (f'  File "{path}", line {line}, in {name}\n' for path, line, name in frames)
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


NET = "def forward(x):\n    y = x + 1\n    return head(y)\n"
SCRIPT, IN_NET = ("/job/train.py", 1, "<module>"), ("/job/net.py", 3, "forward")
IN_TORCH = (f"{LIBRARY}/torch/nn/net.py", 1, "forward")
SHAPES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x32 and 64x2)"
LAUNCHER = traceback(
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
    ("/env/bin/torchrun", 8, "<module>"),
)
RAISED = {
    "shapes": (traceback(SHAPES, SCRIPT, IN_NET, IN_TORCH), "`in_features`"),
    "launcher": (traceback("KeyError: 'lr'", SCRIPT, IN_NET) + LAUNCHER, "KeyError: 'lr'"),
    "another rank dies of it": (
        traceback("KeyError: 'lr'", IN_NET)
        + traceback("RuntimeError: Connection closed by peer [127.0.0.1]:4", SCRIPT),
        "KeyError: 'lr'",
    ),
    "worker": (
        traceback("KeyError: Caught KeyError in DataLoader worker process 0.", SCRIPT)
        + "Original "
        + traceback("KeyError: 'label'", IN_NET),
        "KeyError: 'label'",
    ),
    "pool": (
        traceback("KeyError: 'label'", IN_NET) + traceback("KeyError: 'label'", SCRIPT),
        "KeyError: 'label'",
    ),
    "any name": (traceback("Diverged: loss is nan", SCRIPT, IN_NET), "log: Diverged: loss is nan"),
    "a name alone": (traceback("    return head(y)\ntools.Halt", IN_NET), "log: tools.Halt"),
    "pytest": (f">   return head(y)\nE   {SHAPES}\n\nnet.py:3: RuntimeError\n", "`in_features`"),
    "progress with a file's name": (
        traceback(SHAPES, IN_NET).replace(SHAPES, f"INFO train.py:1: step 9\n{SHAPES}"),
        "`in_features`",
    ),
    "device": (
        traceback("RuntimeError: Expected all tensors to be on the same device", IN_NET),
        "never moved",
    ),
    "dtype": (
        traceback("RuntimeError: expected scalar type Long but found Float", IN_NET),
        "must be `long`",
    ),
    "weights only": (
        traceback("_pickle.UnpicklingError: Weights only load failed.", IN_NET),
        "add_safe_globals",
    ),
}


@pytest.mark.parametrize(("log", "phrase"), RAISED.values(), ids=RAISED)
def test_innermost_frame_of_the_cause_is_named(workspace, log, phrase):
    workspace.write("net.py", NET)
    workspace.write("train.py", "import net\n")
    outcome = workspace.run("--traceback", "-", stdin=log)
    assert (outcome.status, outcome.out) == (0, "")
    assert "raised at net.py:3:5" in outcome.err and "    return head(y)" in outcome.err
    assert phrase in outcome.err and "No rule is known" not in outcome.err


@pytest.mark.parametrize(
    ("log", "phrase"),
    [
        (LAUNCHER, "only says that a worker failed"),
        ("[Rank 1] Watchdog caught collective operation timeout: WorkNCCL", "only some ranks"),
        ("RuntimeError: Timed out waiting 1800000ms for recv operation", "only some ranks"),
        ("RuntimeError: Expected to mark a variable ready only once.", "use_reentrant=False"),
        ("torch._dynamo.exc.Unsupported: Data-dependent branching", "TORCHDYNAMO_DISABLE"),
    ],
)
def test_error_without_a_line_gets_its_usual_cause(workspace, log, phrase):
    workspace.write("net.py", NET)
    assert phrase in " ".join(workspace.run("--traceback", "-", stdin=log).err.split())


def test_name_in_the_error_picks_the_finding(workspace):
    call = "import torch\n\ntorch.utils.checkpoint.checkpoint(f, x, {}=1, use_reentrant=True)\n"
    workspace.write("a.py", call.format("gain"))
    workspace.write("b.py", call.format("shift"))
    log = "ValueError: Unexpected keyword arguments: shift"
    assert workspace.run("--traceback", "-", stdin=log).paths == ["b.py", "a.py"]


WRAPPED = """import torch
from torch import nn
from zoo import make


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.body = nn.Sequential(nn.Linear(4, 4, bias=False), nn.ReLU(), nn.BatchNorm1d(4))
        self.scale = nn.Parameter(torch.ones(4))
        self.again = self.body
        self.spare = nn.Linear(4, 2)
        self.unseen = make()
        self.last = nn.Linear(4, 2)


model = nn.parallel.DistributedDataParallel(Net())
torch.optim.SGD(model.parameters(), 0.1).step()
"""


def test_parameter_indices_get_their_names(workspace):
    workspace.write("train.py", WRAPPED)
    log = (
        "RuntimeError: Expected to have finished reduction in the prior iteration\n"
        "Parameter indices which did not receive grad for rank 0: 0 3 4 6"
    )
    named = re.findall(
        r"Parameter (\d) is `(.*)`", workspace.run("--traceback", "-", stdin=log).err
    )
    # What `make()` gives may have any number, so 6 gets no name.
    assert named == [("0", "scale"), ("3", "body.2.bias"), ("4", "spare.weight")]


UNPROVEN = """import torch
from torch import nn
from zoo import attend, remember


class Net(nn.Module):
    def forward(self, x, mask):
        y = self.trunk(x)
        y += 1
        y.masked_fill_(mask, 0)
        steps = torch.zeros(4, dtype=torch.long)
        z = attend(y, steps)
        steps += 1
        harmless = z * 2
        harmless.add_(1)
        return harmless


def fit(model, optimizer, x):
    optimizer.zero_grad()
    remember(model(x))
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("tensor", "line"),
    [
        ("[torch.FloatTensor [2, 4]], which is output 0 of AddBackward0,", 9),
        ("[torch.cuda.HalfTensor [2, 4]], which is output 0 of MaskedFill,", 10),
        ("[torch.LongTensor [4]]", 13),
        ("[torch.FloatTensor [4, 1]], which is output 0 of AsStridedBackward0,", 22),
    ],
)
def test_suspects_are_ranked_by_what_the_error_says(workspace, tensor, line):
    workspace.write("net.py", UNPROVEN)
    log = f"RuntimeError: modified by an inplace operation: {tensor} is at version 2; expected ..."
    outcome = workspace.run("--traceback", "-", stdin=log)
    suspects = [int(number) for number in re.findall(r"  net.py:(\d+):", outcome.err)]
    assert (outcome.status, outcome.out) == (0, "")
    assert suspects[0] == line and sorted(suspects) == [9, 10, 13, 22]


@pytest.mark.parametrize(
    ("before", "after", "command"),
    [
        ([], "", "torchlint --run jobs/train.py ARGS"),
        ([], LAUNCHER, "torchlint --run torchrun OPTIONS jobs/train.py ARGS"),
        ([("<frozen runpy>", 198, "_run_module_as_main")], "", "--run -m jobs.train ARGS"),
        ([("<ipython-input-3-9f>", 1, "<module>")], "", "%load_ext torchlint"),
    ],
)
def test_command_that_traces_the_run(workspace, before, after, command):
    workspace.write("jobs/train.py", "import net\n")
    log = traceback(f"RuntimeError: {VERSION}", *before, ("/srv/jobs/train.py", 1, "<module>"))
    assert command in workspace.run("--traceback", "-", stdin=log + after).err


def test_what_the_error_says_of_the_tensor_counts_more_than_nearness(workspace):
    workspace.write("models/net.py", UNPROVEN.partition("def fit")[0])
    workspace.write(
        "train.py", "from zoo import remember\ndef fit" + UNPROVEN.partition("def fit")[2]
    )
    tensor = "[torch.FloatTensor [2, 8, 4, 4]], which is output 0 of Relu, is at version 1;"
    log = traceback(f"RuntimeError: modified by an inplace operation: {tensor}", SCRIPT)
    suspects = re.findall(r"  (\S+\.py):", workspace.run("--traceback", "-", stdin=log).err)
    assert suspects[:3] == ["models/net.py", "models/net.py", "train.py"]


@pytest.mark.parametrize(
    ("script", "loop", "expected"),
    [
        ("train.py", "/job/second/loop.py", "second/train.py"),
        ("/job/train.py", "/job/loop.py", "second/train.py"),
        ("/job/train.py", "/job/second/loop.py", "train.py"),
    ],
)
def test_other_frames_tell_sibling_programs_apart(workspace, script, loop, expected):
    for name in ("first/train.py", "second/train.py", "train.py", "second/loop.py"):
        workspace.write(name, NET)
    log = traceback("KeyError: 1", (loop, 1, "fit"), (script, 3, "forward"))
    assert f"raised at {expected}:3:" in workspace.run("--traceback", "-", stdin=log).err


def test_nan_leads_to_the_forward_call(workspace):
    workspace.write("net.py", NET)
    workspace.write("train.py", "loss.backward()\n")
    warning = "UserWarning: Error detected in SqrtBackward0. Traceback of forward call that caused "
    frames = traceback(" (Triggered internally at a.cpp:1.)", SCRIPT, IN_NET, IN_TORCH)
    error = "RuntimeError: Function 'SqrtBackward0' returned nan values in its 0th output."
    log = f"{warning}the error:{frames.partition(':')[2]}{traceback(error, SCRIPT)}"
    said = workspace.run("--traceback", "-", stdin=log).err
    assert "backward failed ran at net.py:3:5" in said and "raised at" not in said
    assert "`torch.where`" in said and "torchlint --run train.py" in said


RECOMPILES = """W1230 9511 convert_frame.py:1994] [0/8] torch._dynamo hit config.recompile_limit (8)
W1230 9511 convert_frame.py:1994] [0/8]    function: 'forward' (/job/net.py:1)
W1230 9511 convert_frame.py:1994] [0/8]    last reason: 0/7: x == 7   # y = x + 1
"""
HARD_FAILURE = traceback(
    "torch._dynamo.exc.Unsupported: Dynamo recompile limit exceeded", IN_TORCH
) + traceback("torch._dynamo.exc.FailOnRecompileLimitHit: Hard failure", SCRIPT)


@pytest.mark.parametrize("error", ["", HARD_FAILURE], ids=["warning", "fullgraph"])
def test_recompile_limit_has_its_own_advice(workspace, error):
    workspace.write("net.py", NET)
    said = workspace.run("--traceback", "-", stdin=RECOMPILES + error).err
    assert "TORCH_LOGS=recompiles" in said and "TORCHDYNAMO_DISABLE" not in said
    assert "recompiling is at net.py:1:1" in said and said.endswith("reason was: x == 7\n")


@pytest.mark.parametrize(
    "summary",
    ["", "FAILED tests/test_a.py::TestNet::test_fit[a b.c] - RuntimeError: one of the var..."],
)
def test_pytest_log_gets_the_command_for_its_test(workspace, summary):
    workspace.write("net.py", NET)
    failed = "_____ {} _____\ntests/test_a.py:7: \n_ _ _ _\nE   {}\nnet.py:3: {}\n".format
    log = failed("test_other", "KeyError: 1", "KeyError")
    log += failed("TestNet.test_fit[a b.c]", f"RuntimeError: {VERSION}", "RuntimeError")
    said = workspace.run("--traceback", "-", stdin=log + summary).err
    assert "torchlint --run -m pytest 'tests/test_a.py::TestNet::test_fit[a b.c]'" in said
    assert "one of the var" not in said


def test_long_log_is_not_kept():
    words = itertools.product("abcdefghij", repeat=4)
    varied = "".join(f"sample {''.join(word)}\n" for word in words)
    repeated = "".join(f"train.py:9: UserWarning: step {step} is slow\n" for step in range(10_000))
    text = f"{varied}no exception, just pop from empty list\n{varied}{repeated}{LAUNCHER}"
    log = read_log(io.BufferedReader(io.BytesIO(text.encode())), ["pop from empty list"])
    assert log.find("pop from empty list") and log.find("ChildFailedError")
    assert len(log.lines) < 4_000


def test_frames_inside_data_parallel_prove_it():
    frame = (f"{LIBRARY}/torch/nn/parallel/parallel_apply.py", 61, "_worker")
    logs = (traceback("StopIteration", *frames).encode() for frames in ([frame], [IN_TORCH]))
    read = (read_log(io.BufferedReader(io.BytesIO(log)), []) for log in logs)
    assert [diagnose(log).uses_data_parallel for log in read] == [True, False]


def test_missing_log(workspace):
    outcome = workspace.run("--traceback", "missing.log")
    assert outcome.status == 2 and "missing.log: cannot read the log" in outcome.err
