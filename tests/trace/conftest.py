import runpy
import textwrap

import pytest

from torchlint.trace import reporter, tracing

HEAD = """\
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
x = torch.randn(4, 4)
fc = nn.Linear(4, 4)
"""


class Run:
    """A program that has run under the tracer."""

    def __init__(self, path):
        self.lines = path.read_text().splitlines()
        self.path, self.error, self.names = str(path), None, {}
        with tracing() as self.reports:
            try:
                self.names = runpy.run_path(self.path, run_name="__main__")
            except Exception as error:
                self.error = error

    def comment(self, location):
        """The comment that ends the line."""
        if location.path != self.path:
            return None
        return self.lines[location.line - 1].partition("  # ")[2]

    @property
    def named(self):
        """For each report, its code and the comments on the lines that it names, in order."""
        return [
            (report.code, self.comment(report.location), *self._related(report))
            for report in self.reports
        ]

    def _related(self, report):
        others = [other for other in report.related if other.label != "called from here"]
        return filter(None, (self.comment(other.location) for other in others))


@pytest.fixture
def program(tmp_path):
    def write(source, name="train.py"):
        (tmp_path / name).write_text(HEAD + textwrap.dedent(source), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def traced(program, monkeypatch):
    # Asking the linter for a fix starts a process. The command's tests cover that.
    monkeypatch.setattr(reporter, "fix_advice", lambda location: None)
    failures = []
    monkeypatch.setattr(reporter.Reporter, "apologise", lambda _, error: failures.append(error))
    yield lambda source: Run(program(source))
    if failures:
        raise failures[0]
