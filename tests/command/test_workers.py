import multiprocessing
import os
import select
import signal
import subprocess
import sys
from collections import Counter

import pytest
from samples import FAULTY, FIXED

from torchlint.engine import scheduling, workers
from torchlint.project import modules
from torchlint.rules import registry
from torchlint.source import garbage

NAMES = ["a.py", "b.py", "c.py", "d.py"]
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="workers must inherit a patch")
# Each worker says that it has begun, and never finishes.
STUCK_RUN = """
import os, threading
from torchlint.cli import main
from torchlint.rules import registry

def check(*arguments):
    os.write(1, b"begun\\n")
    threading.Event().wait()

registry.check = check
main(["--jobs=2"])
"""


@pytest.fixture
def project(workspace):
    for padding, name in enumerate(NAMES):
        workspace.write(name, FAULTY + b"\n" * padding)
    return workspace


@pytest.fixture
def forking(monkeypatch):
    monkeypatch.setattr(workers, "start_method", lambda: "fork")


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=needs_fork)])
def test_same_results_from_any_number_of_processes(project, monkeypatch, method):
    monkeypatch.setattr(workers, "start_method", lambda: method)
    project.write("broken.py", "(")
    alone = project.run("--jobs=1", "--no-cache", "--format=full")
    assert project.run("--jobs=3", "--no-cache", "--format=full") == alone
    assert project.run("--jobs=2", "--fix").codes == ["TL001"]
    assert {project.read(name).rstrip() for name in NAMES} == {FIXED.rstrip()}


def test_spawned_workers_import_nothing_from_the_checked_folder(project, monkeypatch):
    monkeypatch.setattr(workers, "start_method", lambda: "spawn")
    marker = project.root / "executed"
    for name in ("multiprocessing", "signal", "pickle", "libcst"):
        project.write(f"{name}.py", f"open({str(marker)!r}, 'w')\n")
    assert project.run("--jobs=2").paths == NAMES
    assert not marker.exists()


@needs_fork
@pytest.mark.parametrize(("owner", "name"), [(modules, "parse"), (registry, "check")])
def test_dead_worker_costs_one_line(project, monkeypatch, forking, owner, name):
    usual = getattr(owner, name)

    def dying(subject, *rest):
        if getattr(subject, "source", subject).path.endswith("b.py"):
            os.kill(os.getpid(), signal.SIGKILL)
        return usual(subject, *rest)

    monkeypatch.setattr(owner, name, dying)
    outcome = project.run("--jobs=2")
    assert (outcome.paths, outcome.codes) == (NAMES, ["TL101", "TL006", "TL101", "TL101"])
    assert "signal 9" in outcome.out
    monkeypatch.setattr(owner, name, usual)
    assert project.run().codes == ["TL101"] * 4


@needs_fork
@pytest.mark.parametrize(("most", "processes"), [(0, 4), (garbage.MOST_YOUNG_OBJECTS, 2)])
def test_worker_with_too_much_garbage_is_replaced(
    project, monkeypatch, forking, tmp_path, most, processes
):
    check, log = registry.check, tmp_path / "log"

    def logging(*arguments):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return check(*arguments)

    monkeypatch.setattr(registry, "check", logging)
    monkeypatch.setattr(garbage, "MOST_YOUNG_OBJECTS", most)
    outcome = project.run("--jobs=2")
    assert (outcome.paths, outcome.codes) == (NAMES, ["TL101"] * 4)
    assert len(set(log.read_text().split())) == processes


@needs_fork
def test_workers_share_lowered_modules(project, monkeypatch, forking, tmp_path):
    parse, log = modules.parse, tmp_path / "log"

    def logging(source, limits):
        with open(log, "a") as file:
            print(os.path.basename(source.path), file=file)
        return parse(source, limits)

    monkeypatch.setattr(modules, "parse", logging)
    # Importers go first, the largest of all. One worker imports `base` while the other parses.
    project.write("base.py", FAULTY)
    project.write("slow.py", "from base import Net\nNet()\n" + "a = f(1)\n" * 20_000)
    for name in NAMES:
        project.write(name, "from base import Net\nNet()\n" + "a = f(1)\n" * 50)
    project.run("--jobs=2", "--no-cache")
    assert Counter(log.read_text().split())["base.py"] == 1


@needs_fork
@pytest.mark.parametrize(
    ("send", "number", "status"),
    [("killpg", "SIGINT", 130), ("kill", "SIGINT", 130), ("kill", "SIGKILL", -9)],
)
def test_no_worker_outlives_the_run(project, send, number, status):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK_RUN],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job ignores SIGINT, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"begun\n"] * 2
        getattr(os, send)(process.pid, getattr(signal, number))
        # The pipes close only when the workers have gone too.
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == status


def test_run_goes_on_if_no_process_can_be_started(project, monkeypatch):
    def refuse(process):
        raise BlockingIOError

    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", refuse)
    assert project.run("--jobs=2").paths == NAMES


@pytest.mark.parametrize(("padding", "counts"), [(0, []), (scheduling.BYTES_PER_WORKER, [3])])
def test_only_a_large_run_gets_workers(project, monkeypatch, padding, counts):
    asked, run = [], workers.run_in_workers

    def recording(prepare, tasks, count, on_death):
        asked.append(count)
        return run(prepare, tasks, 0, on_death)

    monkeypatch.setattr(workers, "run_in_workers", recording)
    monkeypatch.setattr(scheduling, "_usable_cores", lambda: 3)
    for name in NAMES:
        project.write(name, FAULTY + b"#" * padding)
    assert project.run().paths == NAMES
    assert asked == counts


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_names_each_file_on_a_terminal(project, on_terminal):
    reader, writer = pytest.importorskip("pty").openpty() if on_terminal else os.pipe()
    script = "from torchlint.cli import main; main()"
    variables = {**os.environ, "TERM": "xterm"}
    subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.DEVNULL, stderr=writer, env=variables
    )
    shown = b""
    while select.select([reader], [], [], 0.2)[0]:
        shown += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    assert (b"Checking 1/4: d.py" in shown) == (b"Checking 4/4: a.py" in shown) == on_terminal
    assert shown.rpartition(b"\x1b[K")[2].startswith(b"Checked 4 files")
