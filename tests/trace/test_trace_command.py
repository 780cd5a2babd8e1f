"""`python -m torchlint.trace`, as a user runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import torchlint

BUG = """
y = fc(x).sigmoid()
y += 1
y.sum().backward()
"""
NOTHING = "torchlint: nothing was traced, so nothing was checked.\n"
SELF_PORTRAIT = """\
import atexit, os, sys
print(__name__, __file__, sys.argv, sys.path[0], "torch" in sys.modules)
raise SystemExit(7)
"""


def python(folder, *arguments, **variables):
    command = [sys.executable, *arguments]
    env = os.environ | variables
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def trace(folder, *arguments, **variables):
    return python(folder, "-m", "torchlint.trace", *arguments, **variables)


def test_the_report_comes_with_the_programs_own_error(program, tmp_path):
    program(BUG)
    plain, traced = python(tmp_path, "train.py"), trace(tmp_path, "train.py")
    assert traced.returncode == plain.returncode == 1
    report, found, reminder = traced.stderr.partition(plain.stderr)
    assert found
    assert report.splitlines()[:3] == [
        "train.py:11:1: TL101 `add_` changes a tensor in place that `sigmoid` saved for backward; "
        "use the out-of-place form, or write to a `clone()`",
        "      y += 1",
        f"  train.py:10:{5 if sys.version_info >= (3, 11) else 1}: saved here",
    ]
    assert reminder.startswith(
        "torchlint: watched 0 steps; found 1 problem: TL101 at train.py:11:1."
    )
    advice = report.splitlines()[-1].removeprefix("  To see a fix: ")
    assert "+y = y + 1" in python(tmp_path, "-m", *advice.split()).stdout


@pytest.mark.parametrize("target", [["tools/job.py"], ["-m", "tools.job"]])
def test_the_program_sees_what_python_would_show_it(tmp_path, target):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/job.py").write_text(SELF_PORTRAIT)
    arguments = [*target, "--help", "-m", "a b"]
    plain, traced = python(tmp_path, *arguments), trace(tmp_path, *arguments)
    assert (traced.returncode, traced.stdout, traced.stderr) == (7, plain.stdout, NOTHING)


def test_a_syntax_error_reads_as_it_does_alone(tmp_path):
    (tmp_path / "job.py").write_text("x = = 1\n")
    plain, traced = python(tmp_path, "job.py"), trace(tmp_path, "job.py")
    assert (traced.returncode, traced.stderr) == (1, plain.stderr + NOTHING)


def test_each_rank_of_torchrun_reports(program, tmp_path):
    ranks = """
torch.distributed.init_process_group("gloo")
fc = nn.parallel.DistributedDataParallel(fc)
try:
    fc(x).sigmoid().add_(1).sum().backward()
except RuntimeError:
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
"""
    program(ranks)
    launch = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    local = "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    run = python(tmp_path, *launch, *local, "-m", "torchlint.trace", "train.py")
    assert run.stderr.count("train.py:13:5: TL101") == 2, run.stderr


def test_without_torch_it_says_so_in_one_line(program, tmp_path):
    program(BUG)
    source = str(Path(torchlint.__file__).parents[1])
    run = python(tmp_path, "-S", "-m", "torchlint.trace", "train.py", PYTHONPATH=source)
    assert run.returncode == 2
    assert run.stderr.count("\n") == 1
    assert "needs torch" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "usage:"),
        (["-m"], "usage:"),
        (["--fix", "a.py"], "usage:"),
        (["gone.py"], "cannot trace gone.py"),
        (["-m", "gone"], "No module named gone"),
    ],
)
def test_a_wrong_command_line(tmp_path, arguments, complaint):
    run = trace(tmp_path, *arguments)
    assert run.returncode != 0
    assert complaint in run.stderr
    assert "Traceback" not in run.stderr
