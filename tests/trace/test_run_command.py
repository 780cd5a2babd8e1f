"""`torchlint --run`, as a user runs it."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import venv

import pytest
from click.testing import CliRunner

from torchlint.cli import main

COMMAND = sys.executable, "-m", "torchlint"
# An update by hand spares the import of the compiler, which an optimizer brings.
ENDLESS = """
print("training")
while True:
    try:
        loss = F.cross_entropy(fc(x).softmax(1), torch.arange(4))
        loss = loss + (fc(x)[:, :1] - x[0]).abs().mean()  # noqa: TL802
        loss.backward()
        fc.weight.data -= 0.1 * fc.weight.grad
    except BaseException as error:
        print(type(error).__name__)
        FINALLY
"""


def run(folder, *arguments, **variables):
    env = os.environ | variables
    command = [*COMMAND, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)


def test_a_started_process_is_traced_stopped_and_reported(program, tmp_path):
    program(ENDLESS.replace("FINALLY", "raise"))
    launcher = "import subprocess, sys\nsubprocess.run([sys.executable, 'train.py'])\nsys.exit(5)"
    (tmp_path / "launch.py").write_text(launcher)
    done = run(tmp_path, "--format", "json", "--run", "--steps", "3", "launch.py")
    assert [(found["code"], found["location"]["row"]) for found in json.loads(done.stdout)] == [
        ("TL407", 13)
    ]
    assert done.returncode == 1
    *output, outcome, checked, idle = done.stderr.splitlines()
    assert output == ["training", "SystemExit"]
    assert (
        "watched 3 steps and stopped the program; found 1 problem: TL407 at train.py:13" in outcome
    )
    assert "broadcasts" in checked
    assert "validation mode (needs a validation" in idle


def test_a_program_that_catches_the_exit_ends_too_in_another_environment(program, tmp_path):
    """That environment has torch, and no torchlint."""
    program("import sys; print(sys.prefix)" + ENDLESS.replace("FINALLY", "continue"))
    other = tmp_path / "other"
    venv.create(other, symlinks=True)
    site = sysconfig.get_path("purelib", vars={"base": str(other)})
    with open(os.path.join(site, "borrowed.pth"), "w") as file:
        file.write(sysconfig.get_path("purelib"))
    options = "--python", "other", "--ignore", "TL407", "--steps=2"
    done = run(tmp_path, *options, "--run", "train.py")
    assert (done.returncode, done.stdout) == (0, f"{other}\ntraining\nSystemExit\n")
    assert "watched 2 steps and stopped the program; no problems" in done.stderr
    assert "logits" not in done.stderr


@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]])
def test_the_program_keeps_its_arguments_its_site_and_its_status(tmp_path, target):
    (tmp_path / "job.py").write_text("import sys\nprint(sys.argv[1:], sys.marked)\nsys.exit(7)")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys\nsys.marked = True")
    own = ["--steps", "9", "--fix", "-", "--", "--help"]
    path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    done = run(tmp_path, "--exit-zero", "--run", *target, *own, PYTHONPATH=path)
    assert (done.returncode, done.stdout) == (7, f"{own} True\n")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_schedulers_signal_reaches_the_program(tmp_path):
    (tmp_path / "job.py").write_text("import time\nprint(flush=True)\ntime.sleep(300)")
    command = [*COMMAND, "--run", "job.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.stdout.read() == b""
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--run"], "needs a script"),
        (["train.py", "--run"], "go before the script"),
        (["--steps", "3", "train.py"], "--steps needs --run"),
        (["--run", "--steps", "0", "train.py"], "--steps"),
        (["--run", "--fix", "train.py"], "cannot be used with --fix"),
        (["--run", "-o", "train.py", "train.py"], "would be overwritten"),
    ],
)
def test_a_wrong_command_line(program, tmp_path, monkeypatch, arguments, complaint):
    program("")
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert complaint in result.stderr


def test_a_command_of_the_environment_is_not_the_users_code(program, tmp_path):
    program("def test_loss():\n    F.cross_entropy(fc(x).softmax(1), torch.arange(4))", "test_a.py")
    done = run(tmp_path, "--format", "json", "--run", "pytest", "test_a.py")
    (found,) = json.loads(done.stdout)
    assert (done.returncode, found["code"]) == (1, "TL407")
    assert "called from here" not in done.stdout


def test_ipython_traces_each_cell_until_the_extension_is_unloaded(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "%load_ext torchlint",
        "import torch; fc = torch.nn.Linear(2, 2)",
        "fc.load_state_dict({}, strict=False)",
        "import sys; print('next cell', file=sys.stderr)",
        "%unload_ext torchlint",
        "torch.nn.Linear(2, 3).load_state_dict({}, strict=False)",
    ]
    script = f"for cell in {cells!r}: get_ipython().run_cell(cell, store_history=True)"
    command = [sys.executable, "-m", "IPython", "--ipython-dir", str(tmp_path), "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    report, found, summary = done.stderr.partition("next cell\n")
    assert found
    assert report.startswith("In[")
    assert report.count(": TL805 ") == 1
    assert "found 1 problem: TL805 at In[" in summary
    assert summary.count("TL805") == 1
