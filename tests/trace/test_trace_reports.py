"""Each report, and the lines that it names. A comment is the name of its line."""

import sys

import pytest
import torch

pytestmark = pytest.mark.filterwarnings("ignore")

ERRORS = {
    "an output is overwritten": (
        """
        y = fc(x).sigmoid()  # saves
        y.data.mul_(2)
        y += 1  # writes
        y += 1
        y.sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "an earlier write is innocent": (
        """
        y = fc(x)
        y += 1
        z = y.sin()  # saves
        y.detach()[0].zero_()  # writes
        torch.autograd.grad(z.sum(), fc.weight)
        """,
        ("TL101", "writes", "saves"),
    ),
    "a write through out": (
        """
        y = fc(x)  # saves
        torch.add(torch.ones(4, 4), 1, out=x)  # writes
        y.sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "an inner node of one call has saved": (
        """
        y = F.normalize(h := fc(x))  # saves
        h.clamp_(0)  # writes
        y.sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "a write to a view has saved": (
        """
        y = fc(x)
        y[:2].relu_()  # saves
        y *= 2  # writes
        decoy = torch.zeros(2, 4).add_(1).add_(1)
        y.sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "a layer writes": (
        """
        drop = nn.Dropout(inplace=True)  # built
        y = fc(x).tanh()  # saves
        drop(y).sum().backward()  # writes
        """,
        ("TL101", "writes", "built", "saves"),
    ),
    "a custom Function saves, and another writes": (
        """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(ctx, a):
                ctx.save_for_backward(None, a)
                return a * a

            @staticmethod
            def backward(ctx, grad):
                return 2 * grad * ctx.saved_tensors[1]

        class Round(torch.autograd.Function):
            @staticmethod
            def forward(ctx, a):
                return a.round_().clone()  # writes

            @staticmethod
            def backward(ctx, grad):
                return grad

        y = Square.apply(h := fc(x))  # saves
        (y + Round.apply(h)).sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "inside the recomputation of a checkpoint": (
        """
        def block(h):
            y = h.exp()  # saves
            y += 1  # writes
            return y

        checkpoint(block, fc(x), use_reentrant=True).sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "under autocast": (
        """
        with torch.autocast("cpu"):
            y = fc(x).relu()  # saves
            y += 1  # writes
        y.sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "in the threads of DataParallel": (
        """
        class Net(nn.Module):
            def forward(self, x):
                y = fc(x).relu()  # saves
                y += 1  # writes
                return y

        # On a CPU, torch's parallel_apply finds no streams. It starts its threads like this.
        import threading
        results = []
        threads = [threading.Thread(target=lambda: results.append(Net()(x))) for _ in "ab"]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        torch.cat(results).sum().backward()
        """,
        ("TL101", "writes", "saves"),
    ),
    "a write that Python does not see": (
        """
        bump = torch.jit.CompilationUnit("def bump(y: Tensor):\\n    return y.add_(1)\\n").bump
        y = fc(x).exp()  # saves
        bump(y)
        y.sum().backward()
        """,
        ("TL101", "saves"),
    ),
    "the graph is kept from the constructor": (
        """
        class Corrector(nn.Module):
            def __init__(self):
                super().__init__()
                self.embed = nn.Sequential(nn.Embedding(9, 4), nn.LayerNorm(4))
                self.blank = self.embed(torch.tensor([0]))  # kept

            def forward(self, words):
                return self.embed(words) * self.blank

        model = Corrector()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            model(torch.tensor([1, 2])).sum().backward(retain_graph=True)
            optimizer.step()  # steps
        """,
        ("TL102", "kept", "steps"),
    ),
    "the graph from the constructor is freed": (
        """
        class Scaled(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = fc.bias.exp()  # kept

            def forward(self, x):
                return x * self.scale  # uses

        model = Scaled()
        for _ in range(2):
            model(x).sum().backward()  # frees
        """,
        ("TL102", "kept", "uses", "frees"),
    ),
    "a second backward": (
        """
        harmless = fc.bias + 1
        h = fc(x).tanh()  # made
        (h.sum() + harmless.sum()).backward()  # first
        loss = h.cos().sum()  # uses
        (loss + harmless.sum()).backward()  # second
        """,
        ("TL104", "second", "first", "made", "uses"),
    ),
    "a constructor that trains is no cache": (
        """
        class Trainer:
            def __init__(self):
                h = fc(x).tanh()  # made
                for _ in range(2):
                    h.sum().backward()  # again

        Trainer()
        """,
        ("TL104", "again", "made", "again"),
    ),
    "a leaf": (
        """
        noise = torch.zeros(4)
        noise.requires_grad = True  # origin
        noise[0] += 1  # writes
        """,
        ("TL105", "writes", "origin"),
    ),
    "a parameter": (
        """
        table = nn.Embedding(3, 4)  # origin
        table.weight[0] = x[0]  # writes
        """,
        ("TL105", "writes", "origin"),
    ),
    "one of several views": (
        """
        a, b = fc(x).chunk(2)  # origin
        a *= 2  # writes
        """,
        ("TL106", "writes", "origin"),
    ),
    "a view made without grad": (
        """
        with torch.no_grad():
            row = x[0]  # origin
        row += fc.bias  # writes
        """,
        ("TL106", "writes", "origin"),
    ),
    "the base of several views": (
        """
        a, b = (y := fc(x)).chunk(2)
        y += 1  # writes
        a.sin()  # uses
        """,
        ("TL106", "writes", "uses"),
    ),
    "a checkpoint captures an activation": (
        """
        memory = fc(x).tanh()  # made
        def block(h):
            return h * memory  # uses

        h = fc(x)
        for _ in range(2):
            h = checkpoint(block, h, use_reentrant=True)  # call
        h.sum().backward()
        """,
        ("TL205", "call", "made", "uses"),
    ),
    "a checkpoint gets an activation in a tuple": (
        """
        pair = (fc(x).tanh(), 1)  # made
        def block(h, pair):
            return h * pair[0]  # uses

        h = fc(x)
        for _ in range(2):
            h = checkpoint(block, h, pair, use_reentrant=True)  # call
        h.sum().backward()
        """,
        ("TL201", "call", "made", "uses"),
    ),
    "a recomputation writes to its argument": (
        """
        def block(h):
            h += fc.bias  # writes
            return fc(h)

        checkpoint(block, fc(x), use_reentrant=True).sum().backward()  # call
        """,
        ("TL208", "writes", "call"),
    ),
    "a recomputation takes another branch": (
        """
        branches = [torch.sin, lambda h: h[:2].cos()]
        checkpoint(lambda h: branches.pop()(h), fc(x), use_reentrant=False).sum().backward()  # call
        """,
        ("TL209", "call"),
    ),
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_gets_its_lines(traced, name):
    source, expected = ERRORS[name]
    run = traced(source)
    assert isinstance(run.error, RuntimeError)
    assert run.named == [expected]


@pytest.mark.parametrize("option", ["foreach=False", "foreach=True"])
def test_stale_weights_are_named(traced, option):
    run = traced(f"""
        model = nn.ModuleDict(dict(trunk=fc, head=nn.Linear(4, 1)))
        optimizer = torch.optim.Adam(model.parameters(), {option})
        y = model.head(fc(x))  # forward
        y.sum().backward(retain_graph=True)
        optimizer.step()  # steps
        y.mean().backward()  # backward
    """)
    assert run.named == [("TL103", "steps", "forward", "backward")]
    assert "this optimizer step changes `head.weight`" in run.reports[0].message


@pytest.mark.parametrize("reentrant", [True, False])
def test_the_argument_of_a_checkpoint_is_written_to(traced, reentrant):
    run = traced(f"""
        h = fc(x)
        y = checkpoint(fc, h, use_reentrant={reentrant})  # call
        h += y  # writes
        h.sum().backward()
    """)
    assert run.named == [("TL208", "writes", "call")]


def test_a_library_line_is_a_related_place(traced, tmp_path, monkeypatch):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "zoo.py").write_text("def shift(y):\n    y += 1\n    return y\n")
    monkeypatch.syspath_prepend(library)
    run = traced("""
        from zoo import shift
        y = fc(x).exp()  # saves
        shift(y).sum().backward()  # calls
    """)
    del sys.modules["zoo"]
    assert run.named == [("TL101", "calls", "saves")]
    place = run.reports[0].related[0].location
    assert (place.path, place.line) == (str(library / "zoo.py"), 2)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older code objects have no columns")
def test_columns_count_characters(traced):
    run = traced("""
        größe = fc(x).exp(); größe.add_(1).sum().backward()
    """)
    assert run.reports[0].location.column == len("größe = fc(x).exp(); ") + 1


SILENT = {
    "a loop's variable": (
        """
        h = fc(x)
        for layer in [nn.Linear(4, 4), nn.Linear(4, 4)]:
            def block(h):
                return layer(h)  # differs
            h = checkpoint(block, h, use_reentrant=MODE)  # call
        """,
        ("TL204", "call", "differs"),
    ),
    "a counter": (
        """
        calls = []
        def block(h):
            calls.append(1)
            return (h * len(calls)).sin()  # differs
        h = checkpoint(block, fc(x), use_reentrant=MODE)  # call
        """,
        ("TL209", "call", "differs"),
    ),
    "a generator of its own": (
        """
        def block(h, noise=torch.Generator()):
            return h * torch.rand(4, generator=noise)  # differs
        h = checkpoint(block, fc(x), use_reentrant=MODE)  # call
        """,
        ("TL209", "call", "differs"),
    ),
    "a last dropout": (
        """
        def block(h):
            return h + F.dropout(h)  # differs
        h = checkpoint(block, fc(x), use_reentrant=MODE, preserve_rng_state=False)  # call
        """,
        ("TL217", "call", "differs"),
    ),
}


def three_steps(source):
    body = "".join(f"    {line[8:]}\n" for line in source.splitlines())
    return f"for step in range(3):\n{body}    (h + fc(x)).sum().backward()\n"


@pytest.mark.parametrize("mode", ["True", "False"])
@pytest.mark.parametrize("name", SILENT)
def test_a_recomputation_that_differs_is_reported_once(traced, name, mode):
    source, expected = SILENT[name]
    run = traced(three_steps(source.replace("MODE", mode)))
    assert run.error is None
    assert run.named == [expected]


def test_weights_without_a_gradient_are_reported_once(traced):
    run = traced(
        three_steps("""
        model = nn.ModuleDict(dict(adapter=nn.Linear(4, 4)))
        h = checkpoint(model.adapter, x, use_reentrant=True).relu()  # call
        """)
    )
    assert run.names["model"].adapter.weight.grad is None
    assert run.named == [("TL207", "call")]
    assert "`adapter.weight` gets no gradient" in run.reports[0].message


def test_a_nested_output_that_the_loss_uses(traced):
    run = traced(
        three_steps("""
        a, (b,) = checkpoint(lambda h: (h.sin(), [fc(h)]), fc(x), use_reentrant=True)  # call
        h = a + b[0]
        """)
    )
    assert run.error is None
    assert run.named == [("TL206", "call")]


REPLAY = """
        class Replay(torch.autograd.Function):
            @staticmethod
            def forward(ctx, work, value):
                ctx.work, result = work, work(value)
                ctx.save_for_backward(START)
                return result

            @staticmethod
            def backward(ctx, upstream):
                value = ctx.saved_tensors[0].detach().requires_grad_()
                with torch.enable_grad():
                    return None, *torch.autograd.grad(ctx.work(value), value, upstream)
"""


def test_a_home_made_checkpoint_that_redraws_its_mask(traced):
    call = "        h = Replay.apply(nn.Dropout(), fc(x))  # call"
    run = traced(three_steps(REPLAY.replace("START", "value") + call))
    assert run.named == [("TL217", "call")]


def test_a_solver_that_starts_from_its_result_is_no_checkpoint(traced):
    call = "        h = Replay.apply(torch.tanh, fc(x))"
    run = traced(three_steps(REPLAY.replace("START", "result") + call))
    assert (run.error, run.reports) == (None, [])


SOUND = {
    "norms, dropout and attention": """
        block = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.TransformerEncoderLayer(4, 2, 8))
        with torch.autocast("cpu", enabled=step == 1):
            h = checkpoint(block, fc(x), use_reentrant=MODE)
        """,
    "a cache that the forward fills": """
        cache = {}
        def block(h):
            if not cache:
                cache["table"] = torch.arange(4.0).cos() * 2
            return h * cache["table"]
        h = checkpoint(block, fc(x), use_reentrant=MODE)
        """,
    "memory that is filled piece by piece": """
        def block(h):
            out = torch.empty_like(h)
            out.numpy()[:] = torch.seed() % 1000
            for row in range(4):
                out[row] = h[row].sin()
            return out
        h = checkpoint(block, fc(x), use_reentrant=MODE)
        """,
    "weights that the first forward gathers into new memory, as FSDP does": """
        gathered = []
        def block(h):
            if not gathered:
                gathered.append(torch.empty(4, 4).copy_(x))
            return F.linear(h, gathered[0]).sin()
        h = checkpoint(block, fc(x), use_reentrant=MODE)
        """,
    "nested checkpoints": """
        inner = lambda h: checkpoint(fc, h.sin(), use_reentrant=MODE).cos()
        h = checkpoint(inner, fc(x), use_reentrant=MODE)
        """,
    "nested outputs that the loss ignores or detaches, or that have no history": """
        block = lambda h: (h.sin(), [fc(h), fc(h), torch.ones_like(h), x.type_as(h) * 2])
        h, (cached, target, ones, table) = checkpoint(block, fc(x), use_reentrant=MODE)
        h = h * ones * table - target.detach() + torch.zeros_like(cached)
        """,
    "a frozen segment, and an evaluation that no backward follows": """
        h = checkpoint(nn.Linear(4, 4).requires_grad_(False), x, use_reentrant=MODE)
        checkpoint(fc, x, use_reentrant=MODE).sum().item()
        """,
}


@pytest.mark.parametrize("mode", ["True", "False"])
@pytest.mark.parametrize("name", SOUND)
def test_sound_checkpoints_get_no_report(traced, name, mode):
    run = traced(three_steps(SOUND[name].replace("MODE", mode)))
    assert (run.error, run.reports) == (None, [])


@pytest.mark.parametrize(
    "source",
    [
        "y = fc(x).exp(); torch.compile(lambda y: y.add_(1) * 2, backend='aot_eager')(y)",
        "y = torch.compile(lambda x: fc(x).exp().add_(1), backend='aot_eager')(x)",
        "y = torch.compile(lambda x: fc(x).exp().add_(1), backend='eager')(x)",
    ],
)
@pytest.mark.skipif(torch.__version__ >= "2.16", reason="it runs a graph with function modes off")
def test_a_fault_in_a_compiled_region_is_said_to_be_there(traced, source):
    run = traced(f"{source}  # call\ny.sum().backward()")
    assert "modified by an inplace operation" in str(run.error)
    assert [named[:2] for named in run.named] == [("TL101", "call")]
    assert "inside a compiled region" in run.reports[0].message
