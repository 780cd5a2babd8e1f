"""The faults that raise no error, and the sound programs that resemble them.

A comment is the name of its line.
"""

import re
import textwrap

import pytest
import torch

from torchlint.rules.registry import RULES
from torchlint.trace import tracing

pytestmark = pytest.mark.filterwarnings("ignore")

PRELUDE = """
y = torch.tensor([0, 1, 2, 0])
net = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 4))
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)

def learn(loss, optimizer=optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

FAULTS = {
    "a parameter is replaced by a load": (
        """
        net.load_state_dict({k: v.clone() for k, v in net.state_dict().items()}, assign=True)  # at
        for _ in range(3):
            learn(net(x).sum())
        """,
        ("TL801", "`0.weight` and 3 more"),
    ),
    "a layer is unfrozen after the optimizer is made": (
        """
        fc.weight.requires_grad_(False)
        optimizer = torch.optim.SGD([p for p in fc.parameters() if p.requires_grad], lr=0.1)
        fc.weight.requires_grad = True  # at
        for _ in range(3):
            learn(fc(x).sum(), optimizer)
        """,
        ("TL801", "`weight`"),
    ),
    "the optimizer holds a copy, and both are gone at the end": (
        """
        def train():
            import copy
            model = nn.Linear(4, 2)
            optimizer = torch.optim.SGD(copy.deepcopy(model).parameters(), lr=0.1)  # at
            for _ in range(3):
                learn(model(x).sum(), optimizer)
        train()
        """,
        ("TL801", "`weight` and 1 more"),
    ),
    "the only optimizer holds the frozen part": (
        """
        head = nn.Linear(4, 3)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)  # at
        for _ in range(3):
            learn(head(net(x).detach()).sum(), optimizer)
        """,
        ("TL801", "`weight` and 1 more"),
    ),
    "a plain tensor on the model": (
        """
        net.scale = torch.ones(4, requires_grad=True)  # at
        for _ in range(3):
            learn((net(x) * net.scale).sum())
        """,
        ("TL801", "`Sequential.scale`"),
    ),
    "layers in a plain list": (
        """
        net.heads = [nn.Linear(4, 1, bias=False)]  # at
        for _ in range(3):
            learn(net.heads[0](net(x)).sum())
        """,
        ("TL303", "`Sequential.heads[0].weight`"),
    ),
    "blocks of the user's in a plain list": (
        """
        class Block(nn.Sequential):
            def __init__(self):
                super().__init__(nn.Linear(4, 4))
        class Tower(nn.Module):
            def __init__(self):
                super().__init__()
                self.net, self.blocks = net, [Block() for _ in range(2)]  # at
        tower = Tower()
        for _ in range(3):
            learn(tower.blocks[0](net(x)).sum())
        """,
        ("TL303", "`Tower.blocks[0].0.weight`"),
    ),
    "the step is missing": (
        """
        for _ in range(5):
            optimizer.zero_grad()
            net(x).sum().backward()  # at
        """,
        ("TL801", "never stepped"),
    ),
    "one parameter is never zeroed": (
        """
        optimizer.add_param_group({"params": [fc.bias]})
        for _ in range(3):
            net.zero_grad(set_to_none=False)
            (net(x) + fc.bias).sum().backward()
            optimizer.step()  # at
        """,
        ("TL402", "of `bias` is"),
    ),
    "zeroed in place before the step": (
        """
        for _ in range(2):
            net(x).sum().backward()
            for parameter in net.parameters():
                parameter.grad.data.zero_()  # at
            optimizer.step()
        """,
        ("TL403", "`0.weight`"),
    ),
    "zeroed at the end of a closure": (
        """
        def closure():
            net(x).sum().backward()
            optimizer.zero_grad()  # at
        for _ in range(2):
            optimizer.step(closure)
        """,
        ("TL403", "`0.weight`"),
    ),
    "a square that is made without grad": (
        """
        with torch.no_grad():
            target = torch.rand(4) + 0.9 * fc(x).amax(1, keepdim=True)  # at
        learn(F.huber_loss(net(x)[:, :1], target))
        """,
        ("TL802", "[4, 1] against [4]"),
    ),
    "a column from a vector in torch's own loss": (
        "learn(F.mse_loss(net(x).sum(1), torch.rand(4)[:, None]))  # at",
        ("TL802", "`mse_loss`"),
    ),
    "zero times the infinity of a mask": (
        """
        log_p = net(x).masked_fill(x > 1, -torch.inf).log_softmax(1)
        learn((log_p.exp() * log_p).sum())  # at
        learn(net(x).sum())
        """,
        ("TL803", "`mul` makes a NaN, which spoils `0.weight`"),
    ),
    "a finite loss whose backward is not": (
        """
        h = net(x)
        distance = (h - h.detach()).square().sum(1).sqrt()  # at
        learn(distance.t().sum())
        """,
        ("TL803", "the backward of `sqrt` makes an infinity"),
    ),
    "a loss that is NaN, with finite gradients": (
        """
        for _ in range(3):
            scores = (net(x) - 9).log()  # at
            learn(F.nll_loss(scores.T, y))
        """,
        ("TL803", "`log` makes a NaN, which is in the loss"),
    ),
    "a NaN in the data": (
        """
        x.numpy()[0, 0] = float("nan")
        learn(net(x).sum())  # at
        """,
        ("TL803", "`linear` is given a NaN"),
    ),
    "a NaN within a reentrant checkpoint": (
        """
        def block(h):
            return torch.where(h > 0, h.sqrt(), h)  # at
        learn(checkpoint(block, net(x), use_reentrant=True).sum())
        """,
        ("TL803", "`sqrt` makes a NaN"),
    ),
    "the optimizer makes the NaN": (
        """
        net(x).mul(0).sum().backward()
        torch.optim.Adam(net.parameters(), eps=0).step()  # at
        """,
        ("TL803", "this step"),
    ),
    "an update by hand takes a NaN": (
        """
        (fc(x).log() ** 2).sum().backward()  # at
        fc.weight.data -= fc.weight.grad
        """,
        ("TL803", "`log` makes a NaN, which spoils `weight`"),
    ),
    "a loss raises on a NaN": (
        """
        p = fc(x).log().sigmoid()  # at
        F.binary_cross_entropy(p, torch.ones(4, 4))
        """,
        ("TL803", "ends in RuntimeError"),
    ),
    "accuracy in train mode": (
        """
        with torch.inference_mode():
            scores = net(x)  # at
        (scores.argmax(1) == y).sum()
        """,
        ("TL804", "`Sequential`"),
    ),
    "accuracy through `.data` and `view_as`": (
        """
        with torch.no_grad():
            scores = net(x)  # at
        guess = scores.data.max(1, keepdim=True)[1]
        guess.eq(y.view_as(guess)).sum()
        """,
        ("TL804", "`Sequential`"),
    ),
    "a loss for each sample, added up in train mode": (
        """
        with torch.no_grad():
            F.cross_entropy(net(x), y, reduction="none").sum()  # at
        """,
        ("TL804", "`Sequential`"),
    ),
    "an error by hand in train mode": (
        """
        with torch.no_grad():
            scores = net(x)  # at
            (scores - x).abs().mean()
        """,
        ("TL804", "`Sequential`"),
    ),
    "validation with grad on, in train mode": (
        """
        for _ in range(2):
            learn(F.cross_entropy(net(x), y))
            F.cross_entropy(net(x), y).item()  # at
        """,
        ("TL804", "`Sequential`"),
    ),
    "eval mode is left on": (
        """
        for _ in range(3):
            learn(net(x).sum())  # at
            net.eval()
        """,
        ("TL409", "`Sequential`"),
    ),
    "probabilities that no softmax made last": (
        """
        p = (net(x).softmax(1) + fc(x).softmax(1)) / 2
        F.cross_entropy(p, y)  # at
        """,
        ("TL407", "expects logits"),
    ),
    "one softmax feeds two losses": (
        """
        p = net(x).softmax(1)
        F.nll_loss(p, y)  # at
        F.nll_loss(p[:2], y[:2])
        """,
        ("TL407", "use `log_softmax`"),
    ),
    "a softmax before log_softmax": (
        "F.nll_loss(net(x).softmax(1).log_softmax(1), y)  # at",
        ("TL407", "leave the softmax out"),
    ),
    "a sigmoid before its loss": (
        "F.binary_cross_entropy_with_logits(net(x).sigmoid().view(-1), x.view(-1))  # at",
        ("TL407", "leave the sigmoid out"),
    ),
    "a wrapper's keys": (
        "fc.load_state_dict(nn.DataParallel(nn.Linear(4, 4)).state_dict(), strict=False)  # at",
        ("TL712", "like `module.weight`"),
    ),
    "the first parameter below a DataParallel": (
        """
        class Cast(nn.Sequential):
            def forward(self, h):
                return h.to(next(p.dtype for p in self.parameters()))  # at
        nn.DataParallel(nn.Sequential(Cast(fc)))(x)
        """,
        ("TL301", "`Cast`"),
    ),
}

SOUND = {
    "a fixed network, a hidden teacher and a probe": """
        net.teacher = [nn.Linear(4, 4).eval()]
        for _ in range(4):
            learn(F.l1_loss(fc(net(x)), net.teacher[0](x)))
        """,
    "a new layer joins the optimizer late": """
        net[2] = nn.Linear(4, 4)
        for step in range(5):
            if step == 3:
                optimizer.add_param_group({"params": net[2].parameters()})
            learn(net(x).sum())
        """,
    "a new layer is updated by hand": """
        net[2] = nn.Linear(4, 4, bias=False)
        for _ in range(4):
            learn(net(x).sum())
            net[2].weight.data.mul_(0.9)
        """,
    "the points of a physics loss": """
        net.points = torch.rand(4, 4, requires_grad=True)
        for _ in range(4):
            u = net(net.points).tanh().sum()
            (slope,) = torch.autograd.grad(u, net.points, create_graph=True)
            learn(slope.square().sum())
        """,
    "an attack zeroes and never steps": """
        for _ in range(6):
            optimizer.zero_grad()
            net(x.clone().requires_grad_()).sum().backward()
        """,
    "a scaler skips every step so far": """
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
        for _ in range(6):
            optimizer.zero_grad()
            with torch.autocast("cpu", dtype=torch.float16):
                scaler.scale(net(x).float().sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
    "accumulation, and gradients that decay on purpose": """
        for step in range(12):
            net(x).sum().backward()
            if step % 2:
                optimizer.step()
                for parameter in net.parameters():
                    parameter.grad.mul_(0.5)
        """,
    "an optimizer that accumulates and zeroes by itself": """
        class Patient(torch.optim.Optimizer):
            calls = 0
            def step(self):
                self.calls += 1
                if self.calls % 4 == 0:
                    fc.weight.data -= fc.weight.grad
                    self.zero_grad()
        optimizer = Patient(fc.parameters(), {})
        for _ in range(9):
            fc(x).sum().backward()
            optimizer.step()
        """,
    "a loss that starts at weight zero": """
        for _ in range(3):
            learn(0 * net(x).sum())
        """,
    "a critic whose loss starts late": """
        late = torch.optim.SGD(fc.parameters(), lr=0.1)
        for step in range(5):
            learn(fc(net(x)).sum())
            late.zero_grad()
            if step > 3:
                fc(x).sum().backward()
            late.step()
        """,
    "squares that are meant, or have the right mean": """
        a, b = net(x)[:, :1], fc(x)[:, 0]
        loss = (b[:, None].exp() - a[:, 0]).abs().mean() + (a - a.squeeze(1)).abs().mean()
        loss = loss + (a + 2 * b).mean() + (a + b - 2 * x).square().mean()
        learn(loss + F.mse_loss(a, torch.ones(4)) + (a * b).softmax(1).mean())
        """,
    "a NaN that relu stops, and a weight that is infinite from the start": """
        net[2].bias.data[3] = -torch.inf
        for _ in range(2):
            learn(F.cross_entropy(net(x), y) + (net[0](x) - 9).relu().sqrt().sum())
        """,
    "a batch without labels now and then": """
        for step in range(8):
            learn(F.cross_entropy(net(x), y if step % 2 else torch.full_like(y, -100)))
        """,
    "an error about something else, on a masked tensor": """
        try:
            x.masked_fill(x > 0, -torch.inf) @ torch.ones(3)
        except RuntimeError:
            pass
        """,
    "pseudo-labels, rollouts and Monte Carlo dropout": """
        with torch.no_grad():
            labels = net(x).argmax(1)
            actions = net(x).softmax(1).multinomial(1)
            mean = torch.stack([net(x) for _ in range(3)]).mean(0)
        (labels == y).sum(), (actions[:, 0] == y).sum(), F.cross_entropy(mean, y)
        learn(F.cross_entropy(net(x), labels))
        """,
    "a teacher's target in a Variable, and samples chosen by their loss": """
        with torch.no_grad():
            target = net(x)
            losses = F.cross_entropy(net(x), y, reduction="none").numpy()
        F.cross_entropy(target, y)
        easy = losses.argsort()[:2]
        learn(F.mse_loss(net(x), torch.autograd.Variable(target.data)) + net(x[easy]).sum())
        """,
    "a first look at the loss, a detached target, and a last forward without its backward": """
        F.cross_entropy(net(x), y).item()
        for _ in range(3):
            target = net(x).detach()
            learn(F.mse_loss(net(x), target))
        F.cross_entropy(net(x), y)
        """,
    "eval mode from the start, and in some layers": """
        for step in range(6):
            net.train(step > 2)
            net[1].eval()
            learn(net(x).sum())
        """,
    "eval mode for the other network's step": """
        other = torch.optim.SGD(fc.parameters(), lr=0.1)
        for _ in range(4):
            learn(net.train()(x).sum())
            learn(net.eval()(fc(x)).sum(), other)
        """,
    "a softmax as target, as gate and in a log": """
        F.cross_entropy(net(x), fc(x).softmax(1))
        F.cross_entropy(net(x) * fc(x).softmax(1), y)
        F.nll_loss(net(x).softmax(1).log(), y)
        F.nll_loss(net(x).softmax(1), y, reduction="none")
        """,
    "a load that is tried again, one for another module, and a partial one": """
        state = nn.Sequential(nn.Linear(4, 4)).state_dict()
        fc.load_state_dict(state, strict=False)
        net.load_state_dict(state, strict=False)
        net[2].load_state_dict({"other": torch.ones(1)}, strict=False)
        net[2].load_state_dict(fc.state_dict())
        """,
    "the first parameter with a default, in a try, and outside the wrapper": """
        class Careful(nn.Sequential):
            def forward(self, h):
                next(self.parameters(), None)
                try:
                    next(self.parameters())
                except StopIteration:
                    pass
                return h.to(next(net.parameters()).dtype)
        next(nn.DataParallel(Careful(fc)).parameters())
        nn.DataParallel(Careful(fc))(x)
        """,
}
UNUSED = """
net.append(nn.Linear(4, 4))  # at
learn(net[:3](x).sum(), torch.optim.SGD(net.parameters(), lr=0.1))
"""


def found(run):
    return [(report.code, run.comment(report.location)) for report in run.reports]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_once_at_its_line(traced, name):
    source, (code, words) = FAULTS[name]
    run = traced(PRELUDE + textwrap.dedent(source))
    assert found(run) == [(code, "at")], run.error
    assert words in run.reports[0].message
    assert run.reports[0].level == ("warning" if code == "TL301" else "error")


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_program_gets_no_report(traced, name):
    run = traced(PRELUDE + textwrap.dedent(SOUND[name]))
    assert (run.error, run.reports) == (None, [])


@pytest.mark.parametrize("code", [code for code in RULES if code.startswith("TL8")])
def test_the_examples_of_a_page(traced, code):
    failing, corrected = map(traced, re.findall(r"(?s)```python\n(.*?)```", RULES[code].page))
    assert type(failing.error) is AssertionError
    assert [report.code for report in failing.reports] == [code]
    assert (corrected.error, corrected.reports) == (None, [])


def test_an_error_from_outside_any_operation_is_traced_to_its_nan():
    with pytest.raises(ValueError, match="nan"), tracing() as reports:
        torch.distributions.Normal(torch.tensor([-1.0]).sqrt(), 1)
    assert [report.message for report in reports] == [
        "`sqrt` makes a NaN, which ends in ValueError"
    ]


@pytest.mark.parametrize(("selector", "expected"), [("TL6", []), ("TL601", [("TL601", "at")])])
def test_an_unused_parameter_is_reported_only_by_its_code(
    traced, tmp_path, monkeypatch, selector, expected
):
    (tmp_path / "pyproject.toml").write_text(f'[tool.torchlint]\nextend-select = ["{selector}"]')
    monkeypatch.chdir(tmp_path)
    assert found(traced(PRELUDE + UNUSED)) == expected


def test_noqa_and_per_file_ignores_apply(traced, tmp_path):
    source = PRELUDE + "F.cross_entropy(net(x).softmax(1), y)"
    assert traced(source + "  # noqa: TL402").reports
    assert not traced(source + "  # noqa: TL407").reports
    ignores = '[tool.torchlint.per-file-ignores]\n"train.py" = ["TL4"]'
    (tmp_path / "pyproject.toml").write_text(ignores)
    assert not traced(source).reports
