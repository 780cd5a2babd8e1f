import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import FAULTY, FIXED

import torchlint
from torchlint.project import modules, store
from torchlint.rules import registry

ENTRIES = Path(".torchlint_cache", "entries")
BASE = """import torch
from torch import nn


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def features(self, x):
        return {}
"""
SAVING, HARMLESS = BASE.format("self.fc(x).sigmoid()"), BASE.format("self.fc(x).mul(2)")
SUBCLASS = """from base import Base


class Net(Base):
    def forward(self, x):
        y = self.features(x)
        y += 1
        return y
"""
PLAIN_TENSOR = """import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.offset = torch.ones(4).cuda()

    def forward(self, x):
        return self.fc(x) + self.offset
"""


@pytest.fixture
def work(monkeypatch):
    """The names of the files that are parsed and of those that are analysed."""
    done = {"parsed": [], "analysed": []}
    parse, check = modules.parse, registry.check

    def parsing(source, limits):
        done["parsed"].append(os.path.basename(source.path))
        return parse(source, limits)

    def checking(module, *rest):
        done["analysed"].append(os.path.basename(module.source.path))
        return check(module, *rest)

    monkeypatch.setattr(modules, "parse", parsing)
    monkeypatch.setattr(registry, "check", checking)
    return done


@pytest.fixture
def family(workspace):
    workspace.write("base.py", SAVING)
    workspace.write("net.py", SUBCLASS)
    return workspace


def entries():
    return [path for path in ENTRIES.iterdir() if store.ENTRY_NAME.fullmatch(path.name)]


@pytest.mark.parametrize("options", [["--format=full"], ["--diff"]])
def test_uncached_cold_warm_and_single_file_runs_agree(family, options):
    expected = family.run("--no-cache", *options).out
    assert "y += 1" in expected
    assert not ENTRIES.parent.exists()
    assert family.run(*options).out == expected
    assert family.run(*options).out == expected
    assert family.run("net.py", *options).out == expected
    shutil.rmtree(ENTRIES)
    assert family.run("net.py", *options).out == expected


def test_only_what_changed_is_redone(family, work):
    family.write("other.py", FAULTY)
    family.run()
    family.run()
    assert sorted(work["parsed"]) == sorted(work["analysed"]) == ["base.py", "net.py", "other.py"]
    family.write("base.py", HARMLESS)
    family.run()
    assert sorted(work["parsed"][3:]) == sorted(work["analysed"][3:]) == ["base.py", "net.py"]


def test_a_user_runs_again_only_if_it_read_the_edited_function(family, work):
    unused = "\n    def describe(self):\n        return {}\n"
    family.write("base.py", HARMLESS + unused.format(1))
    family.run()
    for text, analysed, codes in (
        (HARMLESS + unused.format("str(self)"), ["base.py"], []),
        (HARMLESS + unused.format("str(self)"), [], []),
        (SAVING + unused.format(1), ["base.py", "net.py"], ["TL101"]),
        # The finding names a line of base.py, which any edit may move.
        (SAVING + unused.format(2), ["base.py", "net.py"], ["TL101"]),
    ):
        family.write("base.py", text)
        work["analysed"].clear()
        assert family.run().codes == codes
        assert sorted(work["analysed"]) == analysed


def test_warm_run_imports_neither_the_parser_nor_the_analysis(family):
    family.write("environment.yml", "dependencies: [pytorch=2.4]")
    family.run("--select=ALL")
    warm = family.spawn("--select=ALL", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert warm.codes == ["TL101"]
    assert "torchlint.engine.analyses" in warm.err
    for module in (
        "libcst",
        "packaging",
        "yaml",
        "torchlint.analysis",
        "torchlint.ir",
        "multiprocessing",
    ):
        assert f" {module}" not in warm.err


def test_edit_to_a_base_class_counts_even_with_the_same_size_and_date(family):
    assert family.run("net.py").codes == ["TL101"]
    before = os.stat("base.py")
    family.write("base.py", HARMLESS.ljust(len(SAVING), "#"))
    os.utime("base.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert family.run("net.py").codes == []


@pytest.mark.parametrize("earlier", [None, b"(", b"\xff"])
def test_failed_import_is_tried_again(workspace, earlier):
    workspace.write("net.py", SUBCLASS)
    if earlier:
        workspace.write("base.py", earlier)
    assert workspace.run("net.py").codes == []
    workspace.write("base.py", SAVING)
    assert workspace.run("net.py").codes == ["TL101"]
    os.unlink("base.py")
    assert workspace.run("net.py").codes == []


def test_new_module_can_shadow_the_one_that_was_consulted(family):
    assert family.run("net.py").codes == ["TL101"]
    family.write("base/__init__.py", HARMLESS)
    assert family.run("net.py").codes == []


def test_data_parallel_elsewhere_in_the_project_counts(workspace):
    workspace.write("net.py", PLAIN_TENSOR)
    assert workspace.run("net.py").codes == []
    workspace.write("train.py", "import net, torch\nmodel = torch.nn.DataParallel(net.Net())\n")
    assert workspace.run("net.py").codes == ["TL305"]


def test_findings_hold_while_the_answers_about_the_project_do(workspace, work):
    workspace.write("net.py", PLAIN_TENSOR.replace("+ self.offset", "+ next(self.parameters())"))
    ranks = "import torch\ntorch.distributed.init_process_group()\n"
    for text, codes in ((ranks, []), (f"x = 1\n{ranks}", []), ("x = 1\n", ["TL301"])):
        workspace.write("train.py", text)
        assert workspace.run("net.py").codes == workspace.run("net.py").codes == codes
    assert work["analysed"] == ["net.py"] * 2


def test_settings_and_declared_versions_count(family, work):
    assert family.run("net.py", "--ignore=TL101").codes == []
    assert family.run("net.py").codes == ["TL101"]
    for requirements in ("torch>=1.7", "torch>=1.7\ntransformers>=4"):
        family.write("requirements.txt", requirements)
        family.run("net.py")
    assert work["analysed"] == ["net.py"] * 4
    family.configure("max-depth = 2")
    assert family.run("net.py").codes == ["TL005"]


def test_change_to_torchlint_itself_counts(workspace, tmp_path):
    copy = tmp_path / "site" / "torchlint"
    shutil.copytree(Path(torchlint.__file__).parent, copy)
    variables = {**os.environ, "PYTHONPATH": str(copy.parent)}
    workspace.write("m.py", FAULTY)
    assert workspace.spawn(env=variables).codes == ["TL101"]
    with open(copy / "rules" / "registry.py", "a") as file:
        file.write("check = lambda *arguments: Outcome([], ())\n")
    assert workspace.spawn(env=variables).codes == []


def test_standard_input_leaves_nothing_stale(family):
    piped = family.run("--stdin-filename=base.py", stdin=HARMLESS.encode())
    assert piped.codes == []
    assert family.run().codes == ["TL101"]


def test_fix_after_a_cached_check(workspace):
    workspace.write("m.py", FAULTY)
    workspace.run()
    assert workspace.run("--fix").status == 0
    assert workspace.read("m.py") == FIXED
    workspace.write("m.py", FAULTY)
    assert workspace.run().codes == ["TL101"]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-8] ^= 1
    path.write_bytes(data)


def replace_by_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        replace_by_folder,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-3]),
        lambda path: path.write_bytes(max(entries()).read_bytes()),
    ],
)
def test_damaged_cache_changes_nothing(family, damage):
    expected = family.run().out
    for path in sorted(entries()):
        damage(path)
    assert family.run().out == expected
    assert not list(ENTRIES.glob("*.tmp"))


def test_cache_that_cannot_be_written_changes_nothing(family):
    outcome = family.run("--cache-dir=base.py/cache")
    assert (outcome.status, outcome.codes) == (1, ["TL101"])


def test_nothing_is_written_through_a_link(family, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    ENTRIES.parent.mkdir()
    ENTRIES.symlink_to(tmp_path / "elsewhere")
    assert family.run().codes == ["TL101"]
    assert os.listdir(tmp_path / "elsewhere") == []


def test_concurrent_runs_share_it(family):
    def run(_):
        return subprocess.run([sys.executable, "-m", "torchlint"], capture_output=True).stdout

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(run, range(3))) == {family.run("--no-cache").stdout}


@pytest.mark.parametrize("options", [[], ["--cache-dir=."]])
def test_git_ignores_it_and_nothing_else(family, options):
    subprocess.run(["git", "init", "--quiet"], check=True)
    family.run(*options)
    status = subprocess.run(["git", "status", "--porcelain"], capture_output=True, text=True)
    assert status.stdout.split()[1::2] == ["base.py", "net.py", "pyproject.toml"]


def test_edits_replace_entries(family):
    family.run()
    before = set(entries())
    family.write("base.py", HARMLESS)
    family.run()
    assert set(entries()) == before


@pytest.mark.parametrize(("days", "limit"), [(31, store.MAX_TOTAL_BYTES), (2, 10)])
def test_old_and_surplus_entries_are_pruned(tmp_path, monkeypatch, days, limit):
    monkeypatch.setattr(store, "MAX_TOTAL_BYTES", limit)
    cache = store.Store(str(tmp_path))
    cache.write("slot", "key", lambda: b"value")
    (foreign := tmp_path / "entries" / "notes.txt").touch()
    for path in foreign.parent.iterdir():
        os.utime(path, (time.time() - days * store.DAY,) * 2)
    assert cache.read("slot", "key", bytes) == b"value"
    cache.prune()
    assert cache.read("slot", "key", bytes) is None
    assert foreign.exists()


@pytest.mark.parametrize(
    ("text", "is_parsed", "codes"),
    [
        ("", False, []),
        ('"""Labels."""\nimport os\nfrom typing import Any\nA = {1: ("a", -2 * 3)}\n', False, []),
        ("A = [1,\n", True, ["TL001"]),
        ("A = " + "1 + " * 1500 + "1\n", True, ["TL005"]),
        ("from .compat import symeig\n", True, []),
        ("import numpy\n", True, []),
        ("A = [f()]\n", True, []),
        ("def step(loss): loss.backward()\n", True, []),
    ],
    ids=range(8),
)
def test_only_constants_and_standard_imports_go_unparsed(workspace, work, text, is_parsed, codes):
    workspace.write("m.py", text)
    assert workspace.run().codes == codes
    assert bool(work["parsed"]) == is_parsed
