"""The general conditions of a safe fix. Each case has a twin that differs only in meeting them."""

import pytest

from tests import programs

IMPORTS = "import numpy as np\nimport torch\nfrom torch import nn\n"
NET = """
class Net(nn.Module):
    def __init__(self, kind=nn.Tanh, inplace=False, depth=2):
        super().__init__()
        self.fc, self.cell, self.act = nn.Linear(4, 4), nn.GRUCell(4, 4), {layer}

    def helper(self, h):
        return h.tanh()

    def forward(self, x, other=None, **options):
        {body}
"""
TO_NUMPY = """
def array(values):
    {body}

def report():
    with torch.no_grad():
        return array(nn.Linear(2, 2).cuda()(torch.ones(2).cuda()))
"""
# It is wrong to keep the write from `h` if the layer gives back its input.
BOTH = "h = self.fc(x); y = self.act(h); y += 1; return y * h"
DTYPE = "return self.act(x.to(next(self.act.parameters()).dtype))"
STACK = "nn.Sequential(nn.Linear(4, 4), nn.ReLU())"
CLIPPED = "nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.ReLU(inplace=True))"
TAGGED = """
def tagged(h):
    {}
    return h

class Net(nn.Linear):
    def forward(self, x):
        y = tagged(super().forward(x).tanh())
        y += 1
        return y
"""
FIRST = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return self.fc(x.to(next(self.parameters()).dtype))
"""
DECORATED = TAGGED.replace(
    "def tagged(h):\n    {}", "@{}\ndef tagged(h):\n    h = h.tanh()"
).replace("(x).tanh()", "(x)")
STRAY = "h = self.fc(x); n = torch.tensor([1]); return h / n{}"
SCRIPT = "y = torch.ones(2, requires_grad=True).exp()\ny += 1\ntry:\n    y.sum().backward()\n"


def net(body, layer="nn.Tanh()", user="Net().cuda()"):
    return NET.format(body=body, layer=layer), user


def converting(*lines):
    return TO_NUMPY.format(body="\n    ".join(lines)), "array([1])"


# The code, and two programs: one whose fix is unsafe, and one whose fix is safe.
CASES = {
    "list-for-another-caller": (
        "TL704",
        converting("return np.array(values)"),
        converting("return values.numpy()"),
    ),
    "use-on-one-way-only": (
        "TL704",
        converting("if len(values) > 9: values.size(0)", "return np.array(values)"),
        converting("values.size(0)", "return np.array(values)"),
    ),
    "f-string": (
        "TL704",
        converting("return f'{values.numpy()=}'"),
        converting("return str(values.numpy())"),
    ),
    "optional-operand": (
        "TL101",
        net(
            "y = self.cell(x, other)\n        if other is not None: other.mul_(2)\n        return y"
        ),
        net("y = self.fc(other)\n        if other is not None: other.mul_(2)\n        return y"),
    ),
    "replaced-layer": ("TL101", net(BOTH, user="Net().act = nn.Identity()"), net(BOTH)),
    "chosen-layer": ("TL101", net(BOTH, "kind()"), net(BOTH.replace(" * h", ""), "kind()")),
    "in-place-option": ("TL101", net(BOTH, "nn.ReLU(inplace)"), net(BOTH, "nn.ReLU(False)")),
    "no-layers": (
        "TL101",
        net(BOTH, "nn.Sequential(*[nn.Tanh() for _ in range(depth)])"),
        net(BOTH, "nn.Sequential(nn.Tanh())"),
    ),
    "overridden-helper": (
        "TL101",
        net(BOTH.replace("act", "helper"), user="class A(Net):\n    def helper(self, h): return h"),
        net(BOTH.replace("act", "helper")),
    ),
    "patched-forward": ("TL101", net(BOTH, user="Net().act.forward = same"), net(BOTH)),
    "hook": ("TL101", net(BOTH, user="Net().act.register_forward_hook(keep)"), net(BOTH)),
    "handled-error": (
        "TL101",
        (SCRIPT + "except RuntimeError:\n    pass\n", ""),
        (SCRIPT + "except RuntimeError as e:\n    if 'out of memory' not in str(e): raise\n", ""),
    ),
    "altered-container": (
        "TL301",
        net(DTYPE, STACK, "Net().act.insert(0, nn.Flatten())"),
        net(DTYPE, STACK, "len(Net().act)"),
    ),
    "set-submodule": (
        "TL301",
        net(DTYPE, STACK, "Net().set_submodule('act.0', nn.Identity())"),
        net(DTYPE, STACK),
    ),
    "parameter-added-outside": (
        "TL301",
        (FIRST, "Net().gain = nn.Parameter(torch.ones(1))"),
        (FIRST, "Net().fc.bias = nn.Parameter(torch.ones(4))"),
    ),
    "parameter-beside-new-values": (
        "TL301",
        (FIRST, "Net().fc.gain = nn.Parameter(torch.ones(4))"),
        (FIRST, "Net().fc.bias.data = nn.Parameter(torch.ones(4))"),
    ),
    "parameter-registered-outside": (
        "TL301",
        (FIRST, "Net().register_parameter('a', nn.Parameter())"),
        (FIRST, "Net().register_buffer('a', torch.ones(1))"),
    ),
    "layers-run-one-by-one": (
        "TL101",
        net("return self.act(x)", CLIPPED, "for layer in Net().act: print(x := layer(x))"),
        net("return self.act(x)", CLIPPED, "print(Net().act(x))"),
    ),
    "layers-run-through-a-variable": (
        "TL101",
        net("return self.act(x)", CLIPPED, "def f(net): body = net.act; return body[:2]"),
        net("return self.act(x)", CLIPPED, "def f(net, body): net.act = body"),
    ),
    "layers-run-by-a-computed-name": (
        "TL101",
        net("return self.act(x)", CLIPPED, "def f(net, name): return list(getattr(net, name))"),
        net("return self.act(x)", CLIPPED, "def f(net, name): return getattr(net, name)(x)"),
    ),
    "container-altered-by-a-computed-name": (
        "TL301",
        net(DTYPE, STACK, "def f(net, name): getattr(net, name).insert(0, nn.Flatten())"),
        net(DTYPE, STACK, "def f(net): getattr(net, 'other').insert(0, nn.Flatten())"),
    ),
    "layers-found-by-a-walk": (
        "TL101",
        net("return self.act(x)", CLIPPED, "def f(net): return [m(x) for m in net.modules()]"),
        net("return self.act(x)", CLIPPED, "def f(net): return list(net.parameters())"),
    ),
    "attribute-of-a-tensor": (
        "TL101",
        (TAGGED.format("h.stage = 1"), ""),
        (TAGGED.format("pass"), ""),
    ),
    "kept-by-an-unknown-object": (
        "TL101",
        (TAGGED.format("queue.put(h)"), ""),
        (TAGGED.format("queue.put(1)"), ""),
    ),
    "kept-by-a-decorator": (
        "TL101",
        (DECORATED.format("functools.cache"), ""),
        (DECORATED.format("torch.enable_grad()"), ""),
    ),
    "retained-gradient": (
        "TL101",
        (TAGGED.format("h.retain_grad()"), ""),
        (TAGGED.format("h.size()"), ""),
    ),
    "hook-inside-a-sequential": (
        "TL101",
        net("return self.act(x)", CLIPPED, "for m in Net().modules(): m.register_forward_hook(f)"),
        net("return self.act(x)", CLIPPED),
    ),
    "mocked-elsewhere": (
        "TL502",
        ("nn.init.normal(w)\n", "mock.patch('torch.nn.init.normal')"),
        ("nn.init.normal(w)\n", "mock.patch('torch.nn.init.normal_')"),
    ),
    "another-kind-of-tensor": (
        "TL704",
        (converting("return values.numpy()")[0], "import tensorflow as tf\narray(tf.ones(1))"),
        converting("return values.numpy()"),
    ),
    "unpacked-keywords": (
        "TL502",
        ("torch.cuda.amp.GradScaler(**options)\n", ""),
        ("torch.cuda.amp.GradScaler(options)\n", ""),
    ),
    "needed-on-the-cpu": (
        "TL701",
        net(STRAY.format(", nn.utils.rnn.pack_padded_sequence(h, n)")),
        net(STRAY.format(", n.sum()")),
    ),
    "class-tested-elsewhere": (
        "TL502",
        ("torch.cuda.amp.GradScaler()\n", "isinstance(a, torch.cuda.amp.GradScaler)"),
        ("torch.cuda.amp.GradScaler()\n", "torch.cuda.amp.GradScaler()"),
    ),
}
PROGRAMS = {
    f"{name}-{safety}": program
    for name, (_, *twins) in CASES.items()
    for safety, program in zip(("unsafe", "safe"), twins, strict=True)
}


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    sources = {name: IMPORTS + source for name, (source, _) in PROGRAMS.items()}
    settings = dict.fromkeys(sources, 'target-torch = "2.4"')
    folder = programs.write(tmp_path_factory.mktemp("conditions"), sources, settings)
    for name, (_, user) in PROGRAMS.items():
        (folder / name / "user.py").write_text(f"{IMPORTS}from model import *\n{user}\n")
    left = programs.lint(folder, "--fix", "--select", "TL101,TL301,TL502,TL701,TL704")
    return left, {name for name, text in programs.read(folder).items() if text != sources[name]}


@pytest.mark.parametrize("name", CASES)
def test_a_fix_is_safe_only_where_the_condition_holds(name, outcome):
    left, changed = outcome
    assert [code for _, code, _ in left[f"{name}-unsafe"]] == [CASES[name][0]]
    assert f"{name}-unsafe" not in changed
    assert f"{name}-safe" in changed and not left[f"{name}-safe"]


def test_a_clone_comes_with_the_out_of_place_form(tmp_path):
    source, _ = net("y = self.fc(x).relu(); y += x; return y")
    [(_, _, message)] = programs.lint(programs.write(tmp_path, {"m": IMPORTS + source}))["m"]
    assert "add `.clone()` to `self.fc(x).relu()`" in message and "write `y = y + x`" in message


def test_the_warning_stays_on_a_call_that_a_caller_makes_faulty(tmp_path):
    source = IMPORTS + "from torch.utils.checkpoint import checkpoint\n"
    source += "def run(layer, x):\n    return checkpoint(layer, x)\n"
    programs.write(tmp_path, {"m": source}, {"m": 'target-torch = "2.4"'})
    user = "from model import *\nrun(nn.Linear(2, 2), torch.ones(2)).sum().backward()\n"
    (tmp_path / "m" / "user.py").write_text(user)
    assert [code for _, code, _ in programs.lint(tmp_path, "--fix")["m"]] == ["TL207", "TL505"]


@pytest.mark.parametrize(("count", "left"), [(3, []), (101, ["TL301"])])
def test_a_fix_is_unsafe_if_too_many_files_may_change_its_layer(tmp_path, count, left):
    source, _ = net(DTYPE, STACK)
    programs.write(tmp_path, {"m": IMPORTS + source})
    for n in range(count):
        (tmp_path / "m" / f"user{n}.py").write_text("def depth(net):\n    return len(net.act)\n")
    found = programs.lint(tmp_path, "--fix", "--select", "TL301")["m"]
    assert [code for _, code, _ in found] == left
