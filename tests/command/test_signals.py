"""A signal at the worst moment leaves neither a temporary file nor a traceback."""

import os
import signal
import subprocess
import sys

import pytest
from samples import FAULTY, FIXED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers must inherit a patch")

# The signal goes to the whole group, when an audit event has an argument that holds some text.
SCRIPT = """
import os, signal, sys, threading
number, event, text, *arguments = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)

def watch(name, details):
    if name == event and text in str(details[0]):
        os.killpg(0, int(number))
        if threading.current_thread() is not threading.main_thread():
            threading.Event().wait()

sys.addaudithook(watch)
from torchlint.cli import main
main(arguments)
"""


def interrupted(workspace, name, event, text, *arguments, prefix=()):
    number = getattr(signal, name)
    scratch = workspace.root.parent / "scratch"
    scratch.mkdir()
    process = subprocess.run(
        [*prefix, sys.executable, "-c", SCRIPT, str(int(number)), event, text, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        env={**os.environ, "TMPDIR": str(scratch)},
        timeout=120,
    )
    assert [*scratch.iterdir(), *workspace.root.rglob("*.tmp")] == []
    return process.returncode, process.stderr


@pytest.fixture(autouse=True)
def hangups_are_heard():
    """The commands would inherit an ignored SIGHUP from a run of the tests under nohup."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", -15), ("SIGHUP", -1)])
def test_a_file_that_is_being_written_is_finished(workspace, name, status):
    workspace.write("a.py", FAULTY)
    workspace.write("b.py", FAULTY)
    assert interrupted(workspace, name, "os.rename", ".torchlint-", "--fix") == (status, b"")
    assert (workspace.read("a.py"), workspace.read("b.py")) == (FIXED, FAULTY)


def test_an_entry_of_the_cache_that_is_being_written_is_removed(workspace):
    workspace.write("a.py", FAULTY)
    assert interrupted(workspace, "SIGTERM", "os.rename", "entries") == (-15, b"")


def test_the_folder_that_workers_share_is_removed(workspace):
    workspace.write("a.py", FAULTY)
    workspace.write("b.py", FAULTY)
    arguments = ("os.rename", "entries", "--no-cache", "--jobs=2")
    assert interrupted(workspace, "SIGTERM", *arguments) == (-15, b"")


def test_ctrl_c_while_the_command_starts(workspace):
    assert interrupted(workspace, "SIGINT", "import", "click") == (130, b"")


def test_an_ignored_signal_stays_ignored(workspace):
    workspace.write("a.py", FAULTY)
    arguments = ("os.rename", ".torchlint-", "--fix")
    assert interrupted(workspace, "SIGHUP", *arguments, prefix=["nohup"])[0] == 0


def test_a_signal_that_lands_in_a_finalizer_is_not_lost(workspace):
    script = """
import signal, time
from torchlint.cli import command

class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def check(request):
    Doomed()
    time.sleep(30)

signal.signal(signal.SIGINT, signal.default_int_handler)
command.check = check
command.main([])
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (process.returncode, process.stderr) == (130, b"")
