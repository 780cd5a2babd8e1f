"""A spent budget, or a rule's exception, costs no more than it must, and is never kept quiet."""

import gc
import weakref
from dataclasses import replace

import pytest

from tests.command.samples import FAULTY
from torchlint.analysis.model import budget
from torchlint.analysis.model.events import Write
from torchlint.analysis.query.graph import Graph
from torchlint.project import modules
from torchlint.rules import registry
from torchlint.rules.context import QUERY_STEPS, Finding

LAYER = """
class Net{n}(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        y = self.fc(x).relu()
        y += 1
        {work}
        z = self.fc(y).exp()
        z += 1
        return z
"""
# Each level calls the next twice.
ENDLESS = "".join(
    f"def level{n}(a):\n    level{n + 1}(a)\n    level{n + 1}(a)\n" for n in range(25)
)


@pytest.fixture
def used(monkeypatch):
    """How many steps each entry has taken."""
    used, close = [], budget.Budget.close
    monkeypatch.setattr(budget.Budget, "close", lambda self: used.append(self.used) or close(self))
    return used


def program(*works):
    layers = (LAYER.format(n=n, work=work) for n, work in enumerate(works))
    return f"from torch import nn\n{ENDLESS}{''.join(layers)}".encode()


def test_a_cut_off_keeps_the_findings_around_it_and_is_counted(workspace):
    workspace.write("m.py", program("level0(x)", "pass"))
    run = workspace.run()
    assert run.codes == ["TL101"] * 4
    assert "cut short in 1 place: add --extend-select TL091 to see where." in run.err
    listed = workspace.run("--extend-select", "TL091")
    assert listed.codes == ["TL091", *["TL101"] * 4] and "1 place (TL091)." in listed.err
    assert "`Net0.forward` was checked only in part" in listed.out and "--run" in listed.out


def stars(count):
    files = {f"p/m{n}.py": f"def make{n}(): pass\n" for n in range(count)}
    files["p/__init__.py"] = "".join(f"from .m{n} import *\n" for n in range(count))
    return files | {"main.py": "import torch\nfrom p import make0\nmake0()\n"}


def registered(count):
    entries = "".join(f"class A{n}(nn.Module): pass\nTABLE['a{n}'] = A{n}\n" for n in range(count))
    return {
        "models.py": f"from torch import nn\nTABLE = {{}}\n{entries}",
        "main.py": "import sys, torch\nfrom models import TABLE\nTABLE[sys.argv[1]]()\n",
    }


def listed_layers(count):
    body = f"def __init__(self): self.layers = nn.ModuleList([{'nn.ReLU(), ' * count}])"
    return {"main.py": f"from torch import nn\nclass Net(nn.Module):\n    {body}\n"}


def chosen_by(choice):
    def files(count):
        classes = "".join(f"class A{n}(nn.Module): pass\n" for n in range(count))
        main = f"import sys\nimport models\nname = sys.argv[1]\n{choice(range(count))}\nnet(data)\n"
        return {"models.py": f"from torch import nn\n{classes}", "main.py": main}

    return files


CHOICES = [
    chosen_by(lambda ns: "net = getattr(models, name)()"),
    chosen_by(lambda ns: "net = dict(" + "".join(f"a{n}=models.A{n}, " for n in ns) + ")[name]()"),
    chosen_by(lambda ns: "el".join(f"if name == 'a{n}': net = models.A{n}()\n" for n in ns)),
]


def script(text):
    return lambda count: {"main.py": f"import torch\nfrom torch import nn\n{text(count)}\n"}


def configured(count):
    settings = "".join(f"key{n}: 1\n" for n in range(count * 100))
    return {"train.yaml": settings, "main.py": "import yaml\nyaml.safe_load(open('train.yaml'))\n"}


def nested_layers(count):
    forward = "    def forward(self, x):\n        return self[0](x)\n"
    model = "Box(" * (count - 1) + "nn.ReLU()" + ")" * (count - 1)
    return f"class Box(nn.Sequential):\n{forward}{model}(data)"


def long_loop(count):
    chores = "    print(row.name)\n" * count * 2
    return f"net = nn.Linear(2, 2)\nfor n, row in enumerate(rows):\n{chores}    if n: net(row)"


def builders(count):
    build = "def build(size):\n" + "    size += 1\n" * 70 + "    return nn.Linear(size, 2)\n"
    return build + "".join(f"def net{n}():\n    return build({n})\n" for n in range(count))


def picked_by_text(count):
    chores = "        print(kind)\n" * 70
    pick = f"def pick(kind):\n    if kind != 'net':\n{chores}    else:\n        return nn.ReLU()\n"
    return pick + "pick('data')\n" * (count - 1) + "pick('net')"


def handed_on(count):
    given = "size" if count < 10 else "8"
    return {
        "parts.py": "from torch import nn\ndef build(size):\n    return nn.Linear(size, 2)\n",
        "main.py": f"from parts import build\ndef net(size):\n    return build({given})\n",
    }


LEFT_OUT = [
    lambda count: "layers = []\n" + "layers.append(nn.ReLU())\n" * count,
    lambda count: f"layers = [{'nn.ReLU(), ' * count}]",
    lambda count: "dict(" + "".join(f"a{n}=nn.ReLU(), " for n in range(count)) + ").values()",
    lambda count: "unseen({}nn.Linear(2, 2)(data){})".format(*(c * min(count, 5) for c in "[]")),
    *(nested_layers, long_loop, builders, picked_by_text),
]


@pytest.mark.parametrize(
    "files",
    [stars, registered, listed_layers, configured, handed_on, *CHOICES, *map(script, LEFT_OUT)],
)
@pytest.mark.parametrize(("count", "expected"), [(3, []), (40, ["TL091"])])
def test_a_cap_that_leaves_code_out_is_counted(workspace, files, count, expected):
    for name, text in files(count).items():
        workspace.write(name, text.encode())
    assert workspace.run("--extend-select", "TL091").codes == expected


def test_caps_on_plain_data_keep_the_findings_and_are_not_counted(workspace):
    chores = "    print(row.name)\n" * 80
    tables = f"sizes = [{'1, ' * 99}]\nfor row in rows:\n{chores}json.load(open('labels.json'))\n"
    fault = "y = nn.Linear(4, 4)(data).exp()\ny += sizes[50]\ny.sum().backward()\n"
    workspace.write("labels.json", f"[{'1, ' * 99_999}1]")
    workspace.write("m.py", f"import json\nfrom torch import nn\n{tables}{fault}")
    assert workspace.run("--extend-select", "TL091").codes == ["TL101"]


def test_a_whole_analysis_says_nothing_of_cut_offs(workspace):
    workspace.write("m.py", FAULTY)
    assert "cut short" not in workspace.run().err


def test_many_classes_each_get_steps_of_their_own(workspace):
    workspace.write("m.py", program(*["pass"] * 300).replace(ENDLESS.encode(), b""))
    assert workspace.run().codes == ["TL101"] * 600


def test_a_rules_exception_costs_only_that_rule(workspace, monkeypatch):
    broken = replace(registry.RULES["TL102"], check=lambda context: 1 / 0)
    monkeypatch.setitem(registry.RULES, "TL102", broken)
    workspace.write("m.py", FAULTY)
    run = workspace.run()
    assert run.codes == ["TL006", "TL101"]
    assert "not checked by TL102" in run.out


def test_a_query_that_never_ends_is_cut_off_and_keeps_what_it_found(workspace, monkeypatch):
    def endless(context):
        yield Finding(context.events(Write)[0].place.node, "found in time")
        while context.events(Write):
            pass

    monkeypatch.setattr("torchlint.rules.context.QUERY_STEPS", 10_000)
    monkeypatch.setitem(registry.RULES, "TL102", replace(registry.RULES["TL102"], check=endless))
    workspace.write("m.py", FAULTY)
    assert sorted(workspace.run("--extend-select", "TL091").codes) == ["TL091", "TL101", "TL102"]
    # It may also be the first rule to need the entries.
    assert "cut short in 1 place" in workspace.run("--select", "TL102").err


def test_a_write_in_every_block_of_a_deep_model_leaves_searches_for_the_others(
    workspace, monkeypatch
):
    def costly(graph, *question):
        graph.logic.spend(QUERY_STEPS // 5)
        return search(graph, *question)

    search = Graph._runs
    monkeypatch.setattr(Graph, "_runs", costly)
    block = "def block(y):\n    y = y.relu()\n    y += 1\n    return y\n"
    deep = "for _ in range(3):\n    for _ in range(3):\n        y = block(y)\n"
    first, last = "y = nn.Linear(4, 4)(data).exp()\ny *= 2\n", "y = y.tanh()\ny /= 2\n"
    workspace.write("m.py", f"from torch import nn\n{block}{first}{deep}{last}y.sum().backward()")
    assert workspace.run("--extend-select", "TL091").codes == ["TL091", *["TL101"] * 3]


TRAINING = """import torch
from torch import nn

def tidy(options):
{chores}

net = nn.Linear(4, 1)
{calls}
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(9, 4):
    net(x).sum().backward()
    optimizer.step()
"""


def test_set_up_code_leaves_steps_for_the_training_loop(workspace):
    chores = "".join(f"    if options.a{n}:\n        print(options.b{n})\n" for n in range(500))
    calls = "tidy(unseen())\n" * 200
    workspace.write("m.py", TRAINING.format(chores=chores, calls=calls))
    outcome = workspace.run()
    assert outcome.codes == ["TL402"] and "cut short" not in outcome.err


def test_a_files_functions_do_not_all_convert_weights(workspace, used):
    chores = "    with torch.no_grad():\n" + "        options.weight.copy_(stored())\n" * 1100
    users = "".join(f"def load{n}():\n    tidy(nn.Linear(4, 1))\n" for n in range(9))
    workspace.write("m.py", TRAINING.format(chores=chores, calls=users))
    assert "it repeats a long call of `tidy`" in workspace.run("--select=TL091").out
    assert sum(used) < 3000


@pytest.mark.parametrize("order", [1, -1])
def test_set_up_calls_of_a_helper_do_not_hide_a_call_that_trains(workspace, order):
    chores = "    unseen.count += 1\n" * 600
    helper = f"from torch import nn\n\ndef shift(y):\n{chores}    y += 1\n"
    entries = [
        "def prepare():\n    shift(True)\n    shift(False)\n",
        "def fit(x):\n    y = nn.Linear(4, 4)(x).exp()\n    shift(y)\n    y.sum().backward()\n",
    ]
    workspace.write("m.py", helper + "".join(entries[::order]))
    assert workspace.run().codes == ["TL101"]


def test_nested_loops_over_plain_data_run_once(workspace, used):
    lines = "".join(f"            print(row.a{n})\n" for n in range(500))
    chores = f"    for part in options:\n        for row in part:\n{lines}"
    workspace.write("m.py", TRAINING.format(chores=chores, calls="tidy(unseen())"))
    assert workspace.run().codes == ["TL402"] and sum(used) < 1000


def test_a_long_forward_runs_once_without_grad(workspace, used):
    layer = LAYER.format(n=0, work="; ".join(["y = y * 2"] * 300))
    script = "net = Net0()\nwith torch.no_grad():\n" + "    net(data)\n" * 9
    workspace.write("m.py", f"import torch\nfrom torch import nn\n{layer}{script}")
    workspace.run()
    assert used[0] < 900


def test_a_long_forward_that_repeats_is_summarised_and_counted(workspace):
    layer = LAYER.format(n=0, work="; ".join(["y = y * 2"] * 300))
    workspace.write("m.py", f"from torch import nn\n{layer}net = Net0()\n" + "net(data)\n" * 200)
    assert "it repeats a long call of `forward`" in workspace.run("--select=TL091").out


def test_a_files_functions_share_a_bounded_budget(workspace, used):
    steps = ENDLESS.replace("(a):\n", "(a):\n    a.step()\n")
    workspace.write("m.py", steps + "".join(f"def use{n}(a):\n    level0(a)\n" for n in range(12)))
    workspace.run()
    assert len(used) > 12 and sum(used) < 1.2 * (budget.SHARED_STEPS + 13 * budget.OWN_STEPS)


def test_many_modes_do_not_hide_a_plain_bug(workspace):
    branch = (
        "if self.cfg.use{0}: y = y + self.fc(y)\n        elif self.cfg.mode == 'm{0}': y = y.relu()"
    )
    layer = LAYER.format(n=0, work="\n        ".join(map(branch.format, range(30))))
    workspace.write("m.py", f"from torch import nn\n{layer}".replace("self.fc(y).exp", "y.exp"))
    assert workspace.run().codes == ["TL101"] * 2


def test_a_caller_that_skips_a_branch_does_not_hide_it(workspace):
    source = """from torch import nn

def fit(x, is_fused):
    y = nn.Linear(4, 4)(x).relu()
    if is_fused:
        y += 1
    y.sum().backward()

def warm_up(x):
    fit(x, False)
"""
    workspace.write("m.py", source)
    assert workspace.run().codes == ["TL101"]


def test_a_function_goes_only_so_deep_into_other_files_and_keeps_its_own_findings(workspace):
    levels = (f"def level{n}(a):\n" + f"    a.step(level{n + 1}(a))\n" * 10 for n in range(5))
    workspace.write("deep.py", "".join(levels))
    own = "    y = nn.Linear(4, 4)(a).relu()\n    y += 1\n    y.sum().backward()\n"
    header = "from torch import nn\nfrom deep import level0\n\ndef fit(a):\n    level0(a)\n"
    workspace.write("m.py", header + own)
    outcome = workspace.run("--extend-select=TL091", "m.py")
    assert "TL101" in outcome.codes and "too much code of other files" in outcome.out


HELPERS = """from torch import nn

def describe(sizes):
{work}
def squash(x):
    return x.sigmoid()

def activate(x):
    return squash(x)

class Stem(nn.Module):
    def forward(self, x):
        return x.relu()
""".format(work="    sizes.append(1)\n" * (budget.OWN_STEPS_ELSEWHERE + 100))
USES_HELPERS = """from torch import nn
from helpers import Stem, activate, describe

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.stem = nn.Linear(4, 4), Stem()

    def forward(self, x):
        describe([])
        y = {made}
        y += 1
        return y
"""


@pytest.mark.parametrize("made", ["self.stem(self.fc(x))", "activate(self.fc(x))"])
def test_a_forward_that_has_run_much_of_other_files_keeps_the_fault_of_its_write(workspace, made):
    workspace.write("helpers.py", HELPERS)
    workspace.write("m.py", USES_HELPERS.format(made=made))
    assert workspace.run("--extend-select=TL091", "m.py").codes == ["TL101"]


def test_a_forward_that_has_run_much_of_other_files_keeps_the_fault_of_its_loss(workspace):
    workspace.write("helpers.py", HELPERS)
    loss = "y = nn.functional.binary_cross_entropy_with_logits(y, x)"
    workspace.write(
        "m.py", USES_HELPERS.format(made="activate(self.fc(x))").replace("y += 1", loss)
    )
    assert workspace.run("--extend-select=TL091").codes == ["TL407"]


def test_a_forward_without_a_write_soon_goes_no_deeper_into_other_files(workspace):
    workspace.write("helpers.py", HELPERS)
    source = USES_HELPERS.format(made="activate(self.fc(x))").replace("y += 1", "y = y + 1")
    workspace.write("m.py", source)
    assert "too much code of other files" in workspace.run("--select=TL091", "m.py").out


@pytest.mark.parametrize(
    ("returns", "first", "codes"),
    [
        ("", "pass", ["TL101"]),
        (" -> nn.Module", "pass", ["TL091"]),
        (" -> Stem", "pass", ["TL091"]),
        (" -> nn.Module", "torch.optim.SGD(net.parameters())", ["TL101"]),
    ],
)
def test_a_builder_soon_goes_no_deeper_into_other_files_unless_it_trains(
    workspace, returns, first, codes
):
    source = f"""import torch
from torch import nn
from helpers import Stem, activate, describe

def build(x){returns}:
    net = nn.Linear(4, 4)
    {first}
    describe([])
    y = activate(net(x))
    y += 1
    y.sum().backward()
    return net
"""
    workspace.write("helpers.py", HELPERS)
    workspace.write("m.py", source)
    assert workspace.run("--extend-select=TL091", "m.py").codes == codes


@pytest.mark.parametrize(("script", "runs"), [("", 1), ("build()", 2)])
def test_a_module_that_a_builder_hands_on_is_built_for_its_own_entry_and_for_a_script(
    workspace, used, script, runs
):
    sizes = "        self.size = 1\n" * 300
    source = f"""from torch import nn

class Net(nn.Module):
    def __init__(self, body):
{sizes}
def build() -> Net:
    return Net(nn.Linear(4, 4))

{script}
"""
    workspace.write("m.py", source)
    workspace.run()
    assert sum(steps > 300 for steps in used) == runs


def test_many_builders_of_one_model_build_it_once(workspace, used):
    sizes = "".join(f"    size += {n}\n" for n in range(300))
    build = f"from torch import nn\n\ndef build(size):\n{sizes}    return nn.Linear(size, 2)\n"
    builders = "".join(f"def net{n}():\n    return build({n})\n" for n in range(50))
    workspace.write("m.py", build + builders)
    assert "cut short in 1 place" in workspace.run().err
    assert len(used) > 50 and sum(used) < 3 * 300


def test_a_loop_leaves_steps_for_the_calls_after_it(workspace):
    helper = "def squash(x):\n    y = x.sigmoid()\n    y += 1\n    return y\n"
    levels = (f"def level{n}(a):\n" + f"    a.step(level{n + 1}(a))\n" * 10 for n in range(6))
    loop = "for a in batches():\n" + "    level0(a)\n" * 99
    last = "squash(torch.nn.Linear(2, 2)(torch.ones(2))).sum().backward()\n"
    workspace.write("m.py", f"import torch\n{helper}{''.join(levels)}{loop}{last}")
    assert workspace.run().codes == ["TL101"]


def test_a_long_call_under_a_changed_default_does_not_stand_for_the_usual_one(workspace):
    source = f"""from torch import nn

class Net(nn.Linear):
    def __init__(self, has_extra=False):
        super().__init__(4, 4)
        self.has_extra, self.act = has_extra, nn.ReLU()

    def features(self, x):
        {"; ".join(["x = x * 2"] * 1100)}
        return self.act(super().forward(x))

    def forward(self, x):
        y = self.features(x) * 2 if self.has_extra else self.features(x)
        y += 1
        return y
"""
    workspace.write("m.py", source)
    assert workspace.run().codes == ["TL101"]


def test_a_write_after_the_first_layer_leaves_the_others_summarised(workspace, used):
    source = f"""from torch import nn
from blocks import Block

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.body = Block(), nn.Sequential({"Block(), " * 20})

    def forward(self, x):
        y = self.stem(x)
        y += 1
        return self.body(y)
"""
    body = "; ".join(["x = x * 2"] * 50)
    block = f"class Block(nn.Linear):\n    def forward(self, x):\n        {body}\n"
    block += "        return super().forward(x).relu()\n"
    workspace.write("blocks.py", f"from torch import nn\n{block}")
    workspace.write("m.py", source)
    assert workspace.run("m.py").codes == ["TL101"] and sum(used) < 400


PARTS = """from torch import nn

class Block(nn.Module):
    def __init__(self, config=None):
        super().__init__()
        self.width, self.parts = 4, nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Identity())
        self.last = nn.Identity()

    def forward(self, x):
        x = x * 2; x = x * 2; x = x * 2; x = x * 2; x = x * 2; x = x * 2; x = x * 2; x = x * 2
        return self.last(self.parts(x))

class Net(nn.Module):
    def __init__(self, config):
        super().__init__()
        {before}
        self.block = Block(config)
        {after}

    def forward(self, x):
        return {calls}
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [("pass", "self.head = nn.Linear(self.block.width, 1)"), ("config.is_decoder = True", "pass")],
)
def test_a_layer_is_summarised_after_a_look_at_its_size_or_a_store_to_its_configuration(
    workspace, used, before, after
):
    calls = " + ".join(["self.block(x)"] * 20)
    workspace.write("m.py", PARTS.format(before=before, after=after, calls=calls))
    assert not workspace.run().codes and sum(used) < 100


@pytest.mark.parametrize(
    "change",
    [
        "self.block.last = nn.ReLU(inplace=True)",
        "self.block.parts[2] = nn.ReLU(inplace=True)",
        "self.block.parts.append(nn.ReLU(inplace=True))",
        "setattr(self.block, 'last', nn.ReLU(inplace=True))",
        "self.block.add_module('last', nn.ReLU(inplace=True))",
    ],
)
def test_a_layer_that_its_parent_changes_is_followed(workspace, change):
    workspace.write("m.py", PARTS.format(before="pass", after=change, calls="self.block(x)"))
    assert workspace.run().codes == ["TL101"]


@pytest.mark.parametrize(
    ("flags", "codes"), [((False,), []), ((False, True), ["TL105"]), ((True, False), [])]
)
def test_freezing_reaches_the_parts_that_are_built_later(workspace, flags, codes):
    source = PARTS.format(before="pass", after="pass", calls="self.block(x)") + "net = Net(None)\n"
    source += "".join(f"net.requires_grad_({flag})\n" for flag in flags)
    workspace.write("m.py", source + "net.block.parts[0].weight.mul_(2)\n")
    assert workspace.run().codes == codes


def test_summaries_do_not_keep_a_dropped_module_in_memory(workspace, monkeypatch):
    loaded, load = [], modules.Project.load

    def recording(project, source):
        module = load(project, source)
        loaded.append(weakref.ref(module))
        return module

    monkeypatch.setattr(modules.Project, "load", recording)
    monkeypatch.setattr(modules, "RETAINED_TEXT", 10)
    source = PARTS.format(before="config = Net", after="pass", calls="self.block(x)")
    for name in ("a.py", "b.py", "c.py"):
        workspace.write(name, source)
    workspace.run("--no-cache", "--jobs=1")
    gc.collect()
    assert len(loaded) == 3 and loaded[0]() is None


@pytest.mark.parametrize(("importers", "codes"), [(3, ["TL101"]), (40, ["TL091"])])
def test_the_model_of_an_attention_layer_is_sought_in_few_files(workspace, importers, codes):
    layer = """from torch import nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)

    def forward(self, x):
        q, k, v = self.qkv(x).view(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.kind, None)
        y = attend(self, q, k, v, None)[0]
        y *= 0.5
        return y
"""
    workspace.write("layer.py", layer)
    for n in range(importers):
        workspace.write(f"user{n}.py", "from layer import Attention\n")
    assert workspace.run("--extend-select=TL091", "layer.py").codes == codes
