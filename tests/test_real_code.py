"""What real models are made of: builders, tables, configurations, attention and views."""

import pytest

import torchlint
from tests.programs.markers import marked

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
ATTENTION = """
class Attention(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.qkv, self.rate = nn.Linear(8, 24), rate

    def forward(self, x):
        q, k, v = self.qkv(x).view(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
"""
PROGRAMS = {
    "a builder chooses the block": """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x).relu()

class Net(nn.Module):
    def __init__(self, block, depth):
        super().__init__()
        self.stage = nn.Sequential(*[block() for _ in range(depth)])

    def forward(self, x):
        x = self.stage(x)
        x *= 0.5  # TL101
        return x

def small(**options):
    return Net(Block, 2, **options)
""",
    "the entries of a table disagree": """
ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU}

class Net(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), ACTIVATIONS[name]()

    def forward(self, x):
        y = self.act(self.fc(x))
        y += 1
        return y
""",
    "a configuration's default picks from a table": """
class Table(dict):
    def __getitem__(self, key):
        return super().__getitem__(key)()

ACTIVATIONS = Table({"relu": nn.ReLU, "gelu": nn.GELU})

class Options:
    first: str = "relu"
    second: str = "gelu"

class Net(nn.Module):
    def __init__(self, options: Options):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.first, self.second = ACTIVATIONS[options.first], ACTIVATIONS[options.second.lower()]

    def forward(self, x):
        y = self.first(self.fc(x))
        y += 1  # TL101
        z = self.second(y)
        z += 1
        return z
""",
    "a decorator registers a class under a name": """
LAYERS = {}

def register(name):
    def keep(cls):
        LAYERS[name] = cls
        return cls
    return keep

@register("squash")
class Squash(nn.Module):
    def forward(self, x):
        return x.tanh()

class Net(nn.Module):
    def __init__(self, kind="squash"):
        super().__init__()
        self.fc, self.last = nn.Linear(4, 4), LAYERS[kind]()

    def forward(self, x):
        y = self.last(self.fc(x))
        y += 1  # TL101
        return y
""",
    "merging the heads gives a view of what attention saved": f"""{ATTENTION}
        y = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(2, 5, 8)
        y *= 0.5  # TL101
        return y
""",
    "merging other dimensions copies": f"""{ATTENTION}
        y = F.scaled_dot_product_attention(q, k, v).transpose(2, 3).reshape(2, 8, 5)
        y *= 0.5
        return y
""",
    "attention without heads saves no result": """
class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(8, 8)

    def forward(self, x):
        y = F.scaled_dot_product_attention(self.fc(x), x, x)
        y *= 0.5
        return y
""",
    "transformers' table of attention functions": f"""
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS
{ATTENTION}
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.rate.kind, None)
        y = attend(self, q, k, v, None)[0].reshape(2, 5, 8).contiguous()
        y *= 0.5  # TL101
        return y
""",
    **{
        f"a pretrained model with {flag}": f"""
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS, PreTrainedModel

class Base(PreTrainedModel):
    {flag}
{ATTENTION}
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.rate.kind, None)
        y = attend(self, q, k, v, None)[0].reshape(2, 5, 8).contiguous()
        y *= 0.5{"  # TL101" * flag.endswith("True")}
        return y
"""
        for flag in ("_supports_sdpa = True", "_supports_sdpa = False", "main_input_name = 'x'")
    },
    "a model's own attention function trains too": f"""
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

def eager(module, q, k, v):
    weights = (q @ k.mT).softmax(-1)
    weights *= 0.5  # TL101
    return weights @ v, weights
{ATTENTION}
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.rate.kind, eager)
        return attend(self, q, k, v)[0]
""",
    "a loop's variable lives on where a later turn or later code reads it": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, steps):
        total = 0
        for step in steps:
            if step.sum() > 0:
                early = self.fc(step).tanh()
                late = self.fc(step).tanh()
                total = total + early + late
            else:
                early += 1  # TL101
        late += 1  # TL101
        return total
""",
    "a layer that counts its batches is followed for what it saves": """
class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen.add_(1)
        return x.tanh()

class Scaling(Counting):
    def forward(self, x):
        y = x * self.seen
        self.seen.add_(1)  # TL101
        return y

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.count, self.scale = nn.Linear(4, 4), Counting(), Scaling()

    def forward(self, x):
        y = self.count(self.scale(self.fc(x)))
        y += 1  # TL101
        return y
""",
    "a factory asks what it was given": """
import functools

TWINS = {"batchnorm": nn.ReLU, "layernorm": nn.Identity}

def twin(norm):
    if isinstance(norm, functools.partial):
        norm = norm.func
    if isinstance(norm, str):
        return TWINS[norm.replace("_", "").split("-")[0]]
    return TWINS[norm.__name__.lower().replace("2d", "")]

class Net(nn.Module):
    def __init__(self, norm="batch_norm-plain"):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.named, self.plain = twin(norm)(), twin(nn.LayerNorm)()
        self.bound = twin(functools.partial(nn.BatchNorm2d, eps=0.1))()

    def forward(self, x):
        a, b, c = self.named(self.fc(x)), self.plain(self.fc(x)), self.bound(self.fc(x))
        a += 1  # TL101
        b += 1
        c += 1  # TL101
        return a, b, c
""",
    "a constructor that asserts makes no model": """
class Pool(nn.Module):
    def __init__(self, kinds):
        super().__init__()
        for kind, _ in nn.Sequential(*kinds).named_children():
            pass
        if kind == "max":
            self.pool = nn.AdaptiveMaxPool1d(1)
        elif kind == "avg":
            self.pool = nn.AdaptiveAvgPool1d(1)
        else:
            assert False

    def forward(self, x):
        return self.pool(x)

class Net(nn.Module):
    def __init__(self, kinds):
        super().__init__()
        self.fc, self.pool = nn.Linear(4, 4), Pool(kinds)

    def forward(self, x):
        y = self.fc(x).relu()
        y += 1  # TL101
        return self.pool(y)
""",
    "a layer that a setting selects is trained": """
class Router(nn.Module):
    def __init__(self, normalise=False):
        super().__init__()
        self.fc, self.normalise = nn.Linear(4, 4), normalise

    def forward(self, x):
        weights = self.fc(x).softmax(-1)
        if self.normalise:
            weights /= 2  # TL101
        return weights * x

class Block(nn.Module):
    def __init__(self, is_routed=False, normalise=False):
        super().__init__()
        self.fc, self.router, self.is_routed = nn.Linear(4, 4), Router(normalise), is_routed

    def forward(self, x):
        return self.router(self.fc(x)) if self.is_routed else self.fc(x)
""",
    "einops views or copies": """
from einops import rearrange

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = self.fc(x).exp()
        copy = rearrange(y, "b n d -> b (d n)")
        copy += 1
        view = rearrange(y, "b n (h d) -> b h n d", h=2)
        view += 1  # TL101
        return copy, view
""",
    "a dropout that is off returns its input": """
class Net(nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.fc, self.idle, self.drop = nn.Linear(4, 4), nn.Dropout(rate), nn.Dropout(0.1)

    def forward(self, x):
        y = self.idle(self.fc(x).softmax(-1))
        y *= 2  # TL101
        z = self.drop(self.fc(x).softmax(-1))
        z *= 2
        return y + z
""",
    "a residual block gets activations, and a model data": """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        gate = x.sigmoid()
        gate *= 2  # TL101
        return x + self.fc(gate)

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        scaled = x.sigmoid()
        scaled *= 2
        return self.fc(scaled)
""",
    "a layer that was stepped over had saved the tensor": """
class Squash(nn.Module):
    def forward(self, x):
        return x.tanh()

class Shift(nn.Module):
    def forward(self, x):
        return x.add_(1)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.squash, self.shift = nn.Linear(4, 4), Squash(), Shift()

    def forward(self, x):
        return self.shift(self.squash(self.fc(x)))  # TL101
""",
}


def check(tmp_path, program):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "model.py").write_text(HEAD + program)
    return torchlint.check_paths([tmp_path], select=["TL0", "TL1"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_marked_lines_are_reported(name, tmp_path):
    found = check(tmp_path, PROGRAMS[name])
    assert [(f.location.line, f.code) for f in found] == marked(HEAD + PROGRAMS[name])


@pytest.mark.parametrize(("rate", "needs_gpu"), [("0.0", False), ("0.1", True)])
def test_a_message_says_when_only_a_gpu_fails(rate, needs_gpu, tmp_path):
    write = f"""
        y = F.scaled_dot_product_attention(q, k, v, dropout_p={rate})
        y *= 0.5
        return y
"""
    [finding] = check(tmp_path, ATTENTION + write)
    assert ("will raise on a GPU" in finding.message) == needs_gpu


def test_a_message_says_that_a_dropout_needs_a_rate(tmp_path):
    program = """
class Net(nn.Module):
    def __init__(self, rate=0.0):
        super().__init__()
        self.fc, self.drop = nn.Linear(4, 4), nn.Dropout(rate, inplace=True)

    def forward(self, x):
        return self.drop(self.fc(x).relu())
"""
    [finding] = check(tmp_path, program)
    assert "will raise unless the rate is 0" in finding.message
