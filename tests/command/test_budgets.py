"""A spent budget, or a rule's exception, costs no more than it must, and is never kept quiet."""

from dataclasses import replace

from tests.command.samples import FAULTY
from torchlint.analysis.model.events import Write
from torchlint.rules import registry
from torchlint.rules.context import Finding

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


def program(*works):
    layers = (LAYER.format(n=n, work=work) for n, work in enumerate(works))
    return f"from torch import nn\n{ENDLESS}{''.join(layers)}".encode()


def test_a_cut_off_keeps_the_findings_around_it_and_is_counted(workspace):
    workspace.write("m.py", program("level0(x)", "pass"))
    run = workspace.run()
    assert run.codes == ["TL101"] * 4
    assert "The analysis was cut short in 1 place (TL091)." in run.err
    assert workspace.run("--extend-select", "TL091").codes == ["TL091", *["TL101"] * 4]


def test_a_whole_analysis_says_nothing_of_cut_offs(workspace):
    workspace.write("m.py", FAULTY)
    assert "cut short" not in workspace.run().err


def test_many_classes_share_no_budget(workspace):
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
