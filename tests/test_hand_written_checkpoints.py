"""The TL2 rules on an `autograd.Function` that runs a callable again, with torch as the judge."""

import pytest

from tests import programs
from tests.programs.markers import marked, reported

FUNCTION = """import torch
from torch import nn


class Again(torch.autograd.Function):
    @staticmethod
    def forward(ctx, work, *inputs):
        ctx.work = work
        ctx.save_for_backward(*inputs)
        with torch.no_grad():
            return work(*inputs)

    @staticmethod
    def backward(ctx, grad):
        inputs = [x.detach().requires_grad_() for x in ctx.saved_tensors]
        with torch.enable_grad():
            output = ctx.work(*inputs)
        {}


def again(work, *inputs):
    return Again.apply(work, *inputs)


first, second = nn.Linear(4, 4), nn.Linear(4, 4)
x = torch.randn(2, 4, requires_grad=True)
"""
BY_BACKWARD = FUNCTION.format(
    "output.backward(grad)\n        return None, *(x.grad for x in inputs)"
)
BY_GRAD = FUNCTION.format("return None, *torch.autograd.grad(output, inputs, grad)")
CAPTURE = """
memory = first(torch.ones(4)).tanh()
again(lambda h: h * memory, x).sum().backward(){}
assert first.weight.grad is not None
"""
SOURCES = {
    "plain": BY_BACKWARD + "again(second, again(first, x)).sum().backward()",
    "chosen-gradients": BY_BACKWARD + "torch.autograd.grad(again(first, x).sum(), x)",
    "captured-once": BY_BACKWARD + CAPTURE.format(""),
    "captured-and-dropped": BY_GRAD + CAPTURE.format("  # TL205"),
    "captured-twice": BY_BACKWARD
    + """
memory = first(x).tanh()
for _ in range(2):
    x = again(lambda h: h * memory, x)  # TL205
x.sum().backward()
""",
    "late-binding": BY_BACKWARD
    + """
for layer in (first, second):
    x = again(lambda h: layer(h), x)  # TL204
x.sum().backward()
assert first.weight.grad is not None
""",
    "no-input-needs-grad": BY_BACKWARD + "again(first, torch.ones(4)).sum().backward()  # TL207",
    "input-modified": BY_BACKWARD
    + """
h = first(x)
h += again(second, h)  # TL208
h.sum().backward()
""",
    "side-effect": BY_BACKWARD
    + """
skips = [torch.ones(4)]
again(lambda h: h * skips.pop(), x).sum().backward()  # TL209
""",
    "batch-norm": BY_BACKWARD
    + """
norm = nn.BatchNorm1d(4)
again(norm, x).sum().backward()  # TL218
assert norm.num_batches_tracked == 1
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return programs.write(tmp_path_factory.mktemp("hand-written"), SOURCES)


@pytest.fixture(scope="module")
def findings(folder):
    return programs.lint(folder, "--select", "TL1,TL2")


@pytest.mark.parametrize("name", SOURCES)
def test_the_marked_lines_are_reported(name, findings):
    assert reported(findings[name]) == marked(SOURCES[name])


def test_exactly_the_marked_programs_fail(folder):
    failing = [name for name, error in programs.errors(folder, SOURCES).items() if error]
    assert failing == [name for name, source in SOURCES.items() if marked(source)]
