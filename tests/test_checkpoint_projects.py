"""What the rest of a project, and the releases it runs on, change in the TL2 rules."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests import programs

HEAD = """import torch
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
"""
CAPTURING = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.embed = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        memory, x = self.encoder(x).tanh(), self.embed(x)
        for _ in range(2):
            x = checkpoint(lambda h: h * memory, x, use_reentrant=True)
        return x
"""
TRAINED = CAPTURING + "Net()(torch.ones(4)).sum().backward()\n"
KEYWORD = "def run(x):\n    return checkpoint(torch.softmax, x, dim=-1)\n"
PATCH = "import torch.utils.checkpoint as module\nmodule.checkpoint = replacement"
SEQUENTIAL = """
net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
checkpoint_sequential(net, 2, torch.ones(4)).sum().backward()
"""
SCALED = "def run(layer, x, scale=1):\n    return checkpoint(layer, x, scale)\n"
SAVING = """
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, k: float):
        ctx.save_for_backward(x, k)
        return x * k

    @staticmethod
    def backward(ctx, grad):
        x, k = ctx.saved_tensors
        return grad * k, None
"""
READING = """
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        first = grad * ctx.saved_tensors[1]{}
        return first, grad * ctx.saved_tensors[0]
"""
DROPOUT = """
keep = False
checkpoint(nn.Dropout(), torch.ones(4), use_reentrant=False, preserve_rng_state={})
"""
LATE = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 4)

    def forward(self, x, first: torch.Tensor, second: torch.Tensor):
        x = self.embed(x)
        for gate in (first, second):
            x = checkpoint(lambda h: h * gate, x, use_reentrant={})
        return x
"""
FLAG = """
from {} import {} as Model
Model.from_pretrained("name").encoder.gradient_checkpointing = True
"""
BERT_FLAG = FLAG.format("transformers", "BertModel")
UNET_FLAG = FLAG.format("diffusers", "UNet2DModel")
OVERRIDE = """
from {} import {} as Base
class Model(Base):
    def {}:
        pass
"""
BERT = OVERRIDE.format("transformers", "BertModel", "{}")
OLD_SETTER = "_set_gradient_checkpointing(self, module, value=False)"
NEW_SETTER = "_set_gradient_checkpointing(self, enable, gradient_checkpointing_func)"
MIXIN = OVERRIDE.format("diffusers", "ModelMixin", OLD_SETTER)
BARE_ENABLER = BERT.format("gradient_checkpointing_enable(self)")
ENABLER = BERT.format("gradient_checkpointing_enable(self, gradient_checkpointing_kwargs=None)")


def case(source, expected="", *, needs="", other=""):
    """`expected` is the one report's code, and the kind of its fix if it has one."""
    return {"model.py": HEAD + source, "requirements.txt": needs, "other.py": other}, expected


CASES = {
    "capture-in-a-script-that-fails": case(TRAINED, "TL205 safe"),
    "capture-that-a-caller-may-freeze": case(CAPTURING, "TL205 unsafe"),
    "capture-imported": case(TRAINED, "TL205 unsafe", other="from model import Net\nNet()"),
    "keyword": case(KEYWORD, "TL203 safe", needs="torch>=1.13"),
    "keyword-maybe-refused-by-both-modes": case(KEYWORD, "TL203 unsafe", needs="torch>=1.11"),
    "keyword-refused-by-both-modes": case(KEYWORD, "TL203", needs="torch==1.12.1"),
    "keyword-with-a-patched-default": case(KEYWORD, other=PATCH),
    "keyword-for-a-patch": case(
        KEYWORD.replace("-1", "-1, use_reentrant=True"), "TL203 unsafe", other=PATCH
    ),
    "keyword-for-any-runner": case(
        "def run(x, by=checkpoint):\n    return by(torch.softmax, x, dim=-1)\nrun(torch.ones(1))",
        "TL203 unsafe",
    ),
    "debug-by-variable": case(
        "def run(x, on):\n    return checkpoint(torch.tanh, x, debug=on)\nrun(torch.ones(1), True)",
        "TL203 unsafe",
    ),
    "sequential": case(SEQUENTIAL, "TL207 unsafe", needs="torch==2.0.1"),
    "sequential-without-a-mode": case(SEQUENTIAL, "TL207", needs="torch==1.13.1"),
    "number-on-old-torch": case(SCALED, "TL201 safe", needs="torch>=1.7"),
    "number-that-a-caller-may-replace": case(
        SCALED, "TL201 unsafe", needs="torch>=1.7", other="from model import run\nrun()"
    ),
    "number-under-a-cap": case(SCALED, "TL201 safe", needs="torch<1.9"),
    "saved-number": case(SAVING, "TL212 safe"),
    "saved-number-applied-elsewhere": case(
        SAVING, "TL212 safe", other="import model\nmodel.Scale.apply(1, 2)"
    ),
    "saved-number-subclass": case(SAVING + "class Clip(Scale): ...", "TL212 unsafe"),
    "saved-number-subclass-elsewhere": case(
        SAVING,
        "TL212 unsafe",
        other="from model import Scale\nclass Clip(Scale):\n"
        "    def backward(ctx, grad):\n        x, k = ctx.saved_tensors",
    ),
    "saved-number-helper": case(SAVING.replace("grad * k", "helper(ctx, k)"), "TL212 unsafe"),
    "read-twice": case(READING.format(""), "TL213 safe"),
    "read-only-if-needed": case(READING.format(" if ctx.wanted else None"), "TL213 unsafe"),
    "random-state-literal": case(DROPOUT.format("False"), "TL217 safe"),
    "random-state-variable": case(DROPOUT.format("keep"), "TL217 unsafe"),
    "late-argument": case(LATE.format("False"), "TL204 safe"),
    "late-argument-with-history": case(LATE.format("True"), "TL204 unsafe"),
    "flag": case(BERT_FLAG, "TL202 unsafe", needs="transformers>=4.30"),
    "flag-of-old-transformers": case(BERT_FLAG, needs="transformers==4.34.1"),
    "flag-of-diffusers": case(UNET_FLAG, "TL202 unsafe"),
    "flag-of-old-diffusers": case(UNET_FLAG, needs="diffusers<0.33"),
    "flag-of-a-model-with-a-head": case(
        FLAG.format("transformers", "CLIPTextModelWithProjection"), "TL202 unsafe"
    ),
    "flag-of-no-model": case(FLAG.format("transformers", "DataCollatorForSeq2Seq")),
    "old-setter-with-fallback": case(BERT.format(OLD_SETTER), needs="transformers>=4.36"),
    "old-setter-without": case(BERT.format(OLD_SETTER), "TL202", needs="transformers==4.35.2"),
    "old-setter-in-its-day": case(BERT.format(OLD_SETTER), needs="transformers==4.30.2"),
    "old-setter-renamed": case(BERT.format(OLD_SETTER.replace("value", "on")), "TL202"),
    "old-setter-of-diffusers": case(MIXIN, "TL202", needs="diffusers>=0.30"),
    "old-setter-of-old-diffusers": case(MIXIN, needs="diffusers==0.32.2"),
    "setter": case(BERT.format(NEW_SETTER), needs="transformers==4.57.1"),
    "setter-outgrown": case(BERT.format(NEW_SETTER), "TL202", needs="transformers==5.27.1"),
    "bare-enabler": case(BARE_ENABLER, "TL216"),
    "bare-enabler-in-its-day": case(BARE_ENABLER, needs="transformers==4.30.2"),
    "enabler": case(ENABLER, needs="transformers>=4.40,<5"),
    "enabler-of-no-declared-version": case(ENABLER),
    "enabler-outgrown": case(ENABLER, "TL216", needs="transformers>=4.40"),
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    for name, (files, _) in CASES.items():
        (folder / name).mkdir()
        for path, text in {"pyproject.toml": "[tool.torchlint]", **files}.items():
            (folder / name / path).write_text(text + "\n")
    found = defaultdict(list)
    for report in json.loads(programs.output(folder, "--select", "TL2", "--format", "json")):
        fix = report["fix"]
        kind = f" {fix['applicability']}" if fix else ""
        found[Path(report["filename"]).parent.name].append(report["code"] + kind)
    return found


@pytest.mark.parametrize("name", CASES)
def test_the_report_and_its_fix(name, reports):
    assert ", ".join(reports[name]) == CASES[name][1]
