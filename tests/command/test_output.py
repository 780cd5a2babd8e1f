import os
import re

import click
import pytest
from samples import FAULTY, FIXED

from torchlint import __version__
from torchlint.core.diagnostics import Candidate, Diagnostic, Edit, Fix, Location, Related
from torchlint.core.settings import Settings
from torchlint.engine.reports import Report, Target
from torchlint.output import full
from torchlint.rules import registry


def test_pipe_gets_one_plain_line_and_the_summary_goes_elsewhere(workspace):
    workspace.write("m.py", FAULTY)
    outcome = workspace.spawn()
    assert outcome.status == 1
    assert re.fullmatch(r"m\.py:12:9: TL101 [^\x1b\n]+\n", outcome.out)
    assert outcome.err == "Checked 1 file: found 1 problem. 1 can be fixed with --fix.\n"


def test_clean_run_prints_no_findings(workspace):
    workspace.write("m.py", FIXED)
    workspace.write("empty.py", "")
    outcome = workspace.run()
    assert (outcome.status, outcome.out, outcome.err) == (0, "", "Checked 2 files: no problems.\n")


def test_version(workspace):
    assert workspace.run("--version").out == f"torchlint {__version__}\n"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_terminal_gets_both_ends_of_the_bug(workspace, no_color):
    workspace.write("m.py", FAULTY)
    screen, terminal = os.openpty()
    workspace.spawn(stdout=terminal, env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color})
    os.close(terminal)
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    assert "torch.sigmoid(self.fc(x))" in shown and "^^^" in shown and "---" in shown
    assert ("\x1b[" in shown) != bool(no_color)


def test_full_format_lines_up_marks_in_every_file(workspace):
    here = str(workspace.root / "m.py")
    there = str(workspace.write("base.py", "saved = exp(x)\n"))
    diagnostic = Diagnostic(
        "TL101",
        "overwritten",
        Location(here, 5, 7, 6, 2),
        (
            Related(Location(there, 1, 9, 1, 15), "saved here"),
            Related(Location(here, 1, 1, 1, 2), "made here"),
        ),
        Fix("Copy it first", (Edit(0, 0, ""),), safe=False),
    )
    target = Target(here, Settings(frozenset()), "y = 1\n\n\n\n\t'模'; y.add_(\n)\n".encode())
    assert click.unstyle(full.render([Report(target, (diagnostic,))])).splitlines() == [
        "m.py:5:7: TL101 overwritten",
        " 1 | y = 1",
        "   | - made here",
        "   :",
        " 5 |     '模'; y.add_(",
        "   |           ^^^^^^^ warning",
        "   > base.py:1:9",
        " 1 | saved = exp(x)",
        "   |         ------ saved here",
        "   = unsafe fix (--unsafe-fixes): Copy it first",
        "",
    ]


def test_control_characters_in_a_name_are_escaped(workspace):
    workspace.write("a\x1b[2J\n.py", FAULTY)
    assert workspace.run().paths == [r"a\x1b[2J\n.py"]


def test_name_that_the_output_cannot_encode(workspace):
    workspace.write("模.py", FAULTY)
    outcome = workspace.spawn(env={**os.environ, "PYTHONIOENCODING": "latin-1"})
    assert outcome.paths == [r"\u6a21.py"]


def test_closed_pipe_ends_quietly(workspace):
    workspace.write("m.py", FAULTY)
    reader, writer = os.pipe()
    os.close(reader)
    outcome = workspace.spawn(stdout=writer)
    os.close(writer)
    assert (outcome.status, outcome.err) == (1, "")


def test_output_that_cannot_be_written_is_an_error(workspace):
    workspace.write("m.py", FAULTY)
    with open("report.txt", "wb") as report:
        outcome = workspace.spawn(stdout=report, limits=[("RLIMIT_FSIZE", 0)])
    assert outcome.status == 2 and outcome.err.startswith("torchlint: error:")


def test_counts_agree_when_one_fix_edits_several_places(workspace):
    use = "with autocast():\n    pass\n"
    workspace.configure('target-torch = "2.4"')
    workspace.write("m.py", f"import torch\nfrom torch.cuda.amp import autocast\n{use}{use}")
    assert "found 1 problem. 1 can be fixed" in workspace.run().err
    assert "would fix 1 problem in 1 file, 0 left" in workspace.run("--diff").err
    assert "fixed 1 problem in 1 file, 0 left" in workspace.run("--fix").err


@pytest.mark.parametrize("options", [[], ["--no-cache"]])
def test_counts_agree_when_a_fix_cures_a_finding_in_another_file(workspace, monkeypatch, options):
    def report_old_layers(module, project, *rest):
        layers = project.import_module(module, "layers") or module
        if not layers.source.text.startswith("old"):
            return registry.Outcome([], ())
        fix = Fix("renew", (Edit(0, 3, "new"),), safe=True) if layers is module else None
        found = Diagnostic("TL101", "old", module.source.locate(0, 1), fix=fix)
        return registry.Outcome([Candidate(found)], ())

    monkeypatch.setattr(registry, "check", report_old_layers)
    workspace.write("layers.py", "old = f()\n")
    workspace.write("m.py", "import layers\n")
    assert "found 2 problems. 1 can be fixed" in workspace.run(*options).err
    assert "would fix 2 problems in 1 file, 0 left" in workspace.run("--diff", *options).err
    assert "found 2 problems" in workspace.run(*options).err
    assert "fixed 2 problems in 1 file, 0 left" in workspace.run("--fix", *options).err
