import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import samples
from two_files import HARMFUL, HARMLESS, IMPORTER

import torchlint

FAULTY, FIXED = samples.FAULTY.decode(), samples.FIXED.decode()
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "api.md"

pytestmark = pytest.mark.usefixtures("workspace")


def codes(diagnostics):
    return [found.code for found in diagnostics]


def test_check_source(workspace):
    [found] = torchlint.check_source(FAULTY, path="m.py")
    assert found.code == "TL101"
    assert found.location == torchlint.Location(str(workspace.root / "m.py"), 12, 9, 12, 15)
    assert [other.location.line for other in found.related] == [11]
    assert found.fix.safe


def test_source_takes_the_settings_and_imports_of_its_path(workspace):
    workspace.write("a/layers.py", HARMFUL)
    workspace.write("b/layers.py", HARMLESS)
    workspace.configure('ignore = ["TL101"]', "a/quiet")
    assert codes(torchlint.check_source(IMPORTER, path=Path("a/m.py"))) == ["TL101"]
    assert torchlint.check_source(IMPORTER, path="b/m.py") == []
    assert torchlint.check_source(FAULTY, path="a/quiet/m.py") == []


def test_each_call_sees_the_files_as_they_are(workspace):
    workspace.write("layers.py", HARMFUL)
    assert codes(torchlint.check_source(IMPORTER)) == ["TL101"]
    workspace.write("layers.py", HARMLESS)
    assert torchlint.check_source(IMPORTER) == []


@pytest.mark.parametrize(
    "start", ["", "\ufeff", "# coding: latin-1\n# é 漢\n", "# coding: nonsense\n"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_fix_source_changes_only_the_bug(workspace, start, newline):
    path = workspace.write("m.py", FAULTY)
    result = torchlint.fix_source((start + FAULTY).replace("\n", newline), path=path)
    assert result == torchlint.FixedSource((start + FIXED).replace("\n", newline), [])
    assert workspace.read("m.py") == samples.FAULTY


@pytest.mark.parametrize(("source", "code"), [("def f(:\n", "TL001"), ("'\ud800'\n", "TL002")])
def test_bad_source_is_a_finding(source, code):
    result = torchlint.fix_source(source)
    assert (result.source, codes(result.diagnostics)) == (source, [code])


def test_source_of_a_notebook():
    def notebook(source):
        cells = [{"cell_type": "code", "metadata": {}, "source": text} for text in ("", source)]
        return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})

    [found] = torchlint.check_source(notebook(FAULTY), path="n.ipynb")
    assert (found.location.cell, found.location.line) == (2, 12)
    assert torchlint.fix_source(notebook(FAULTY), path="n.ipynb").source == notebook(FIXED)


def test_paths_agree_with_the_command(workspace):
    workspace.configure('exclude = ["vendor"]')
    for name in ("m.py", "sub/m.py", "vendor/m.py"):
        workspace.write(name, FAULTY)
    workspace.write("quiet.py", FAULTY.replace("+= 1", "+= 1  # noqa: TL101"))
    expected = [(str(workspace.root / path), *rest) for path, *rest in workspace.run().findings]
    assert len(expected) == 2
    for paths in (".", workspace.root, iter(["m.py", Path("sub")])):
        found = [(d.location, d.code) for d in torchlint.check_paths(paths)]
        assert [(at.path, at.line, at.column, code) for at, code in found] == expected
    assert torchlint.check_paths([]) == []


def test_fix_paths(workspace):
    path = workspace.write("m.py", FAULTY)
    workspace.write("broken.py", "def f(:\n")
    result = torchlint.fix_paths(".")
    assert (result.changed, codes(result.diagnostics)) == ([str(path)], ["TL001"])
    assert workspace.read("m.py") == samples.FIXED


def test_options_overrule_settings(workspace):
    workspace.configure('ignore = ["TL101"]')
    workspace.write("m.py", FAULTY)
    other = workspace.write("other.toml", "")
    assert torchlint.check_paths(".", select=None) == []
    assert codes(torchlint.check_paths(".", select=["TL1"])) == ["TL101"]
    assert codes(torchlint.check_paths(".", config=other)) == ["TL101"]
    assert torchlint.check_paths(".", config=other, exclude=["m.py"]) == []


def test_misuse():
    with pytest.raises(torchlint.ConfigurationError, match="did you mean `TL101`"):
        torchlint.check_source("", select=["TL1O1"])
    with pytest.raises(torchlint.ConfigurationError, match="expected a list"):
        torchlint.check_source("", ignore="TL101")
    with pytest.raises(torchlint.ConfigurationError, match="no such file"):
        torchlint.check_paths("absent.py")
    with pytest.raises(TypeError, match="'selekt'"):
        torchlint.check_source("", selekt=[])
    with pytest.raises(TypeError, match="not bytes"):
        torchlint.check_source(b"")


def test_threads_get_their_own_results_and_leave_the_recursion_limit():
    limit = sys.getrecursionlimit()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(torchlint.check_source, [FAULTY, FIXED] * 4))
    assert list(map(codes, results)) == [["TL101"], []] * 4
    assert sys.getrecursionlimit() == limit


def test_the_manual_names_all_that_is_public_and_its_example_runs(capsys):
    manual = MANUAL.read_text()
    for name in torchlint.__all__:
        assert f"`{name}" in manual
        assert name in dir(torchlint) and getattr(torchlint, name).__name__ == name
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert capsys.readouterr().out == re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("torchlint", "torchlint.api torchlint.core"),
        ("torchlint.flake8_plugin", "torchlint.engine libcst click"),
        ("torchlint.cli", "torchlint.api pygls lsprotocol flake8"),
    ],
)
def test_nothing_is_imported_before_it_is_needed(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded and set(loaded).isdisjoint(unwanted.split())
