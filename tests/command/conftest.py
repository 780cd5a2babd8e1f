import re
import subprocess
import sys
from dataclasses import dataclass

import pytest
from click.testing import CliRunner

from torchlint.cli import main

FINDING = re.compile(r"^(.+?):(\d+):(\d+): (TL\d{3}) ", re.MULTILINE)


@dataclass
class Outcome:
    status: int
    stdout: bytes
    err: str

    @property
    def out(self):
        return self.stdout.decode()

    @property
    def findings(self):
        return [
            (path, int(ln), int(col), code) for path, ln, col, code in FINDING.findall(self.out)
        ]

    @property
    def codes(self):
        return [code for *_, code in self.findings]

    @property
    def paths(self):
        return [path for path, *_ in self.findings]


class Workspace:
    """A project in the working folder, and the command to run in it."""

    def __init__(self, root):
        self.root = root
        self.configure("")

    def configure(self, settings, folder="."):
        self.write(f"{folder}/pyproject.toml", f"[tool.torchlint]\n{settings}\n")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes()

    def run(self, *args, stdin=b""):
        result = CliRunner().invoke(main, args, input=stdin, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout_bytes, result.stderr)

    def spawn(self, *args, limits=(), stdout=subprocess.PIPE, env=None):
        """Run in a process of its own, under pairs of a resource's name and its limit."""
        resource = pytest.importorskip("resource")

        def restrict():
            for name, limit in limits:
                resource.setrlimit(getattr(resource, name), (limit, limit))

        process = subprocess.run(
            [sys.executable, "-B", "-m", "torchlint", *args],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            preexec_fn=restrict,
            env=env,
        )
        outcome = Outcome(process.returncode, process.stdout or b"", process.stderr.decode())
        assert not re.search("Traceback|Exception ignored", outcome.err)
        return outcome


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    root = tmp_path.resolve() / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Workspace(root)
