"""The plugin, under the real flake8."""

import subprocess
import sys

from samples import BUG, FAULTY, FIXED
from two_files import HARMFUL, IMPORTER


def flake8(*args, stdin=b""):
    command = [sys.executable, "-m", "flake8", *args]
    process = subprocess.run(command, input=stdin, capture_output=True)
    assert process.stderr == b""
    assert process.returncode == bool(process.stdout)
    return sorted(line.removeprefix("./") for line in process.stdout.decode().splitlines())


def places(lines):
    return [" ".join(line.split()[:2]) for line in lines]


def test_agrees_with_the_command_in_one_process_or_several(workspace):
    workspace.configure('exclude = ["vendor"]\nper-file-ignores = {"tests/**" = ["TL1"]}')
    for name in ("m.py", "vendor/m.py", "tests/m.py"):
        workspace.write(name, FAULTY)
    workspace.write("importer.py", IMPORTER)
    workspace.write("layers.py", HARMFUL)
    workspace.write("line.py", FAULTY.replace(BUG, BUG + b"  # noqa: TL101"))
    workspace.write("whole.py", b"# torchlint: noqa\n" + FAULTY)
    workspace.write("wide.py", FAULTY.replace(BUG, "'é😀'; ".encode() + BUG))
    workspace.write("undecodable.py", b"\n\nx = '\xe9'\n")
    expected = workspace.run().out.splitlines()
    assert places(expected) == [
        "importer.py:14:9: TL101",
        "m.py:12:9: TL101",
        "undecodable.py:3:6: TL002",
        "wide.py:12:15: TL101",
    ]
    assert flake8("--select=TL", "--jobs=1") == expected
    assert flake8("--select=TL", "--jobs=2") == expected


def test_standard_input_takes_the_place_of_the_named_file(workspace):
    workspace.write("sub/m.py", FIXED)
    workspace.write("sub/layers.py", HARMFUL)
    found = flake8("--stdin-display-name=sub/m.py", "-", stdin=IMPORTER.encode())
    assert places(found) == ["sub/m.py:14:9: TL101"]


def test_standard_input_in_a_declared_encoding(workspace):
    source = b"# coding: latin-1\n" + FAULTY.replace(BUG, b"'\xe9'; " + BUG)
    assert places(flake8("--select=TL", "-", stdin=source)) == ["stdin:13:14: TL101"]


def test_flake8_can_ignore_a_rule(workspace):
    assert flake8("--extend-ignore=TL101", "-", stdin=FAULTY) == []


def test_disable_noqa(workspace):
    source = FAULTY.replace(BUG, BUG + b"  # noqa: TL101")
    assert places(flake8("--disable-noqa", "-", stdin=source)) == ["stdin:12:9: TL101"]


def test_only_an_exact_code_switches_a_rule_on(workspace):
    workspace.configure('select = ["TL2"]')
    assert flake8("--select=TL1", "-", stdin=FAULTY) == []
    assert places(flake8("--extend-select=TL101", "-", stdin=FAULTY)) == ["stdin:12:9: TL101"]


def test_a_syntax_error_is_reported_once(workspace):
    [line] = flake8("-", stdin=b"def f(:\n")
    assert " E999 " in line


def test_a_wrong_setting_is_reported_and_other_checks_go_on(workspace):
    workspace.configure("selekt = []")
    workspace.write("m.py", "import os\n")
    found = flake8()
    assert places(found) == ["m.py:1:1: F401", "m.py:1:1: TL000"]
    assert "did you mean `select`?" in found[1]
