import pytest

from tools import rule_pages
from torchlint.rules.registry import RULES


def test_pages_are_current():
    written = {path: path.read_text(encoding="utf-8") for path in rule_pages.written()}
    assert written == rule_pages.pages(), "run `python -m tools.rule_pages`"


@pytest.mark.parametrize("name", ["TL101", "tl101", "saved-tensor-modified"])
def test_explain_prints_the_page(workspace, name):
    outcome = workspace.run("--explain", name)
    assert outcome.status == 0 and outcome.out.startswith("# TL101: saved-tensor-modified\n")
    assert RULES["TL101"].page.strip().endswith(outcome.out.partition("## Use instead")[2].strip())


def test_explain_suggests_a_code(workspace):
    outcome = workspace.run("--explain", "T101")
    assert outcome.status == 2 and "did you mean `TL101`" in outcome.err


def test_list_rules(workspace):
    rows = {
        line.split()[0]: line.split() for line in workspace.run("--list-rules").out.splitlines()
    }
    assert list(rows) == sorted(RULES)
    assert rows["TL101"][1:5] == ["saved-tensor-modified", "on", "safe", "fix"]
    assert rows["TL090"][2] == "off"
