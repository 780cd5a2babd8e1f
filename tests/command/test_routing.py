"""Findings that one file's entries prove in another, and what is run to get them."""

import pytest

from torchlint.engine import analyses
from torchlint.project.index import callers
from torchlint.rules import registry

HELPER = "def squash(x):\n    y = x.sigmoid()\n    y += 1\n    return y\n"
SCRIPT = """import torch
from {} import squash

squash(torch.nn.Linear(2, 2)(torch.ones(2))).sum().backward()
"""


@pytest.fixture
def program(workspace):
    workspace.write("ops.py", HELPER)
    workspace.write("main.py", SCRIPT.format("ops"))
    return workspace


@pytest.fixture
def analysed(monkeypatch):
    names, check = [], registry.check

    def checking(module, *rest):
        names.append(module.source.path.rpartition("/project/")[2])
        return check(module, *rest)

    monkeypatch.setattr(registry, "check", checking)
    return names


@pytest.mark.parametrize("named", [".", "ops.py"])
def test_a_file_alone_gets_what_it_gets_with_its_folder(program, named):
    assert program.run("--no-cache", named).findings == [("ops.py", 3, 5, "TL101")]


def test_a_fault_in_a_file_that_is_not_named_is_counted(program):
    outcome = program.run("main.py")
    assert outcome.status == 0 and "this code uses: check ops.py." in outcome.err


@pytest.mark.parametrize(
    ("settings", "comment"),
    [
        ('exclude = ["ops.py"]', ""),
        ('per-file-ignores = {"ops.py" = ["TL1"]}', ""),
        ("", "  # noqa: TL101"),
    ],
)
def test_the_settings_and_comments_of_the_findings_file_apply(program, settings, comment):
    program.configure(f'extend-select = ["TL090"]\n{settings}')
    program.write("ops.py", HELPER.replace("+= 1", f"+= 1{comment}"))
    for named in ".", "main.py":
        outcome = program.run(named)
        assert outcome.codes == [] and "Also found" not in outcome.err


def test_what_the_caller_ignores_is_still_found_elsewhere(program):
    program.configure('per-file-ignores = {"main.py" = ["TL1"]}')
    assert program.run().paths == ["ops.py"]


def test_a_fix_goes_into_the_findings_file(program):
    assert program.run("--fix", "--unsafe-fixes").status == 0
    assert program.read("main.py").decode() == SCRIPT.format("ops")
    assert program.read("ops.py").decode() != HELPER


def test_an_unsaved_text_is_what_its_callers_run(program):
    moved = program.run("--stdin-filename=ops.py", stdin=f"\n\n{HELPER}".encode())
    assert moved.findings == [("ops.py", 5, 5, "TL101")]


def test_after_an_edit_only_the_entries_that_ran_the_file_run_again(program, analysed):
    program.write("other.py", SCRIPT.format("elsewhere"))
    program.run()
    analysed.clear()
    program.write("ops.py", f"\n{HELPER}")
    assert program.run().findings == [("ops.py", 4, 5, "TL101")]
    assert sorted(analysed) == ["main.py", "ops.py"]


def test_a_neighbour_in_a_package_is_no_caller(workspace, analysed):
    workspace.write("lib/__init__.py", "from .ops import *\nfrom .sizes import *\n")
    workspace.write("lib/ops.py", HELPER)
    workspace.write("lib/sizes.py", "def width():\n    return 2\n")
    workspace.write("neighbour.py", "from lib import width\nprint(width())\n")
    workspace.write("main.py", SCRIPT.format("lib"))
    assert workspace.run("lib/ops.py").codes == ["TL101"]
    assert sorted(analysed) == ["lib/ops.py", "main.py"]


def test_a_star_import_does_not_make_a_file_the_home_of_what_it_imports(workspace, analysed):
    workspace.write("lib/__init__.py", "from .ops import *\n")
    workspace.write("lib/ops.py", f"from .sizes import width\n{HELPER}")
    workspace.write("lib/sizes.py", "def width():\n    return 2\n")
    workspace.write("neighbour.py", "from lib.sizes import width\nprint(width())\n")
    workspace.run("lib/ops.py")
    assert analysed == ["lib/ops.py"]


def test_a_package_passes_on_what_it_only_imports_if_it_looks_names_up(workspace, analysed):
    workspace.write("lib/ops.py", HELPER)
    workspace.write("neighbour.py", "import lib\nprint(lib.find('squash'))\n")
    for result, users in ("2", []), ("globals()[name]", ["neighbour.py"]):
        package = f"from .ops import squash\n\ndef find(name):\n    return {result}\n"
        workspace.write("lib/__init__.py", package)
        analysed.clear()
        workspace.run("--no-cache", "lib/ops.py")
        assert sorted(analysed) == ["lib/__init__.py", "lib/ops.py", *users]


def test_a_caller_may_reach_a_file_under_another_name(workspace):
    workspace.write("ops.py", HELPER.replace("squash", "impl"))
    workspace.write("passes.py", "from ops import impl as squash\n")
    workspace.write("main.py", SCRIPT.format("passes"))
    assert workspace.run("ops.py").codes == ["TL101"]


@pytest.mark.parametrize(
    ("lines", "function"),
    [
        ("from lib.ops import (  # (a note)\r\n    squash as f,\r\n)", "f"),
        ("from lib.ops \\\n    import squash", "squash"),
        ("import os; import sys, lib.ops as o", "o.squash"),
        ("if True: from lib import ops", "ops.squash"),
        ("import lib.other", "lib.ops.squash"),
        ("from lib.other import *", "squash"),
    ],
)
def test_a_caller_may_spell_its_import_in_any_way(workspace, lines, function):
    workspace.write("lib/__init__.py", "")
    workspace.write("lib/other.py", "from .ops import *\n")
    workspace.write("lib/ops.py", HELPER)
    script = SCRIPT.replace("from {} import squash", "").replace("squash", function)
    workspace.write("main.py", f"{lines}\n{script}")
    assert workspace.run("lib/ops.py").codes == ["TL101"]


def test_a_caller_may_reach_a_file_through_a_variable(workspace):
    workspace.write("ops.py", HELPER.replace("squash", "impl") + "squash = [impl][0]\n")
    workspace.write("passes.py", "from ops import squash\n")
    workspace.write("main.py", SCRIPT.format("passes"))
    assert workspace.run("ops.py").codes == ["TL101"]


def test_scripts_past_the_limit_are_counted(workspace, monkeypatch):
    monkeypatch.setattr(callers, "MOST_SCRIPTS", 1)
    workspace.write("lib/__init__.py", "from .ops import *\nfrom .sizes import *\n")
    workspace.write("lib/ops.py", HELPER)
    workspace.write("lib/sizes.py", "def width():\n    return 2\n")
    for name in "abc":
        workspace.write(f"{name}.py", "import lib\nif __name__ == '__main__':\n    lib.width()\n")
    assert "not every file" in workspace.run("--select=TL091", "lib/ops.py").out


def test_direct_users_run_first_and_those_past_the_limit_are_counted(program, monkeypatch):
    program.write("a.py", "import main\n\nprint(main)\n")
    monkeypatch.setattr(callers, "MOST_USERS_BYTES", len(SCRIPT.format("ops")))
    outcome = program.run("--extend-select=TL091", "ops.py")
    assert sorted(outcome.codes) == ["TL091", "TL101"] and "not every file" in outcome.out


def test_a_save_in_another_project_has_no_bearing_on_a_load(workspace):
    saving = "import argparse, torch\n\ntorch.save(argparse.Namespace(), input())\ntorch.load(x)\n"
    for folder, text in ("one", saving), ("two", "import torch\n\ntorch.load(input())\n"):
        workspace.write(f"{folder}/pyproject.toml", "[project]\ndependencies = ['torch>=2.1']\n")
        workspace.write(f"{folder}/m.py", text)
    one, two = workspace.run("--select=TL506").out.splitlines()
    assert "Namespace" in one and "Namespace" not in two


def test_an_interrupt_prints_what_has_been_found(program, monkeypatch):
    attempt = analyses.Analyser.attempt

    def interrupted(self, job, **options):
        if job.source.path.endswith("ops.py"):
            raise KeyboardInterrupt
        return attempt(self, job, **options)

    monkeypatch.setattr(analyses.Analyser, "attempt", interrupted)
    outcome = program.run("--jobs=1")
    assert (outcome.status, outcome.paths) == (130, ["ops.py"])
    assert "Interrupted" in outcome.err
    assert program.run("--no-cache", "--format=json").out == ""
