"""What the tracer leaves as it is."""

import gc
import runpy
import sys
import threading
import weakref

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from torchlint.trace import interception, observer, reporter, tracing

pytestmark = pytest.mark.filterwarnings("ignore")

PROGRAMS = {
    "training": """
        layer = nn.TransformerEncoderLayer(4, 2, 8)
        model = nn.Sequential(fc, nn.BatchNorm1d(4), nn.ReLU(True), nn.Dropout(), layer)
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        for mode in (True, False, False):
            with torch.autocast("cpu", enabled=mode):
                loss = checkpoint(model, fc(x), use_reentrant=mode).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        results = [loss, *model.state_dict().values(), *(p.grad for p in model.parameters())]
    """,
    "the fused kernel of an encoder, which zeroes the padding": """
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        padding = torch.tensor([[False, False, True, True]])
        encoder = nn.TransformerEncoder(layer, 2).eval()
        with torch.no_grad():
            results = [encoder(x[None], src_key_padding_mask=padding)]
    """,
    "unusual tensors and transforms": """
        with torch.inference_mode():
            inferred = fc(x).add_(1)
        sparse = nn.Embedding(3, 4, sparse=True)
        sparse(torch.tensor([1])).sum().backward()
        sparse.weight.grad.mul_(2)
        with torch.device("meta"):
            nn.Linear(2, 2)(torch.ones(2)).relu_().sum().backward()
        (slope,) = torch.autograd.grad(fc(x).tanh().sum(), fc.weight, create_graph=True)
        slope.norm().backward()
        results = [inferred, sparse.weight.grad.to_dense(), fc.weight.grad, nn.LazyLinear(2)(x)]
        results += [torch.func.vmap(torch.func.grad(lambda row: (row * 2).sin_().sum()))(x)]
    """,
    "scripting, tracing and copying": """
        import copy, pickle
        model = nn.Sequential(fc, nn.ReLU(True), nn.TransformerEncoderLayer(4, 2, 8)).eval()
        others = torch.jit.script(model), torch.fx.symbolic_trace(model), copy.deepcopy(model)
        others += torch.jit.trace(model, x), pickle.loads(pickle.dumps(model))
        results = [other(x) for other in others]
    """,
    "a default device around a layer that runs with the tracer off": """
        with torch.device("meta"), torch.no_grad():
            h = torch.ones(2, 3, 8)
            nn.MultiheadAttention(8, 2).eval()(h, h, h)
        results = [torch.ones(1), torch.tensor(h.is_meta)]
    """,
    "jit.trace of a write to a view": """
        model = nn.Sequential(fc, nn.ReLU(inplace=True), nn.Linear(4, 4)).eval()
        results = [torch.jit.trace(model, x[None])(x[None])]
    """,
    "layers that a whole graph builds, and a compiled step": """
        torch._dynamo.reset()
        def inline(h):
            return nn.Sequential(nn.ReLU(True), nn.Dropout(0.0))(fc(h))
        torch.compile(inline, backend="eager", fullgraph=True)(x).sum().backward()
        torch.compile(torch.optim.SGD(fc.parameters(), 0.1).step, backend="eager")()
        results = [fc.weight]
    """,
    "a custom Function under the compiler and under vmap": """
        torch._dynamo.reset()
        class Double(torch.autograd.Function):
            generate_vmap_rule = True
            forward = staticmethod(lambda h, by=2: h * by)
            setup_context = staticmethod(lambda ctx, inputs, output: None)
            backward = staticmethod(lambda ctx, gradient: (gradient * 2, None))
        double = Double.apply
        whole = torch.compile(lambda h: Double.apply(h, 2), backend="eager", fullgraph=True)
        aliased = torch.compile(lambda h: double(h, 2), backend="eager")
        (whole(fc(x)) + aliased(fc(x))).sum().backward()
        results = [fc.weight.grad, torch.vmap(double)(x), double(fc(x), by=2)]
    """,
    "parameters that are swapped after a step": """
        fc(x).sum().backward()
        torch.optim.SGD(fc.parameters(), 0.1).step()
        torch.utils.swap_tensors(fc.bias, nn.Parameter(torch.ones(4)))
        results = [fc(x)]
    """,
    "what a dispatch mode sees": """
        from torch.utils._python_dispatch import TorchDispatchMode
        seen = []
        class Count(TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args, kwargs=None):
                seen.append(func)
                return func(*args, **(kwargs or {}))
        with Count():
            F.cross_entropy(fc(x), torch.arange(4)).backward()
        results = [torch.tensor(len(seen))]
    """,
    "what the compiler makes of it": """
        torch._dynamo.reset()
        sizes = []
        def backend(graph, inputs):
            sizes.append(len(graph.graph.nodes))
            return graph

        @torch.compile(backend=backend)
        def step(h):
            h = checkpoint(fc, h, use_reentrant=False).relu_()
            for _ in range(2):
                h = h.sin()
                torch._dynamo.graph_break()
            return h

        for _ in range(2):
            step(x).sum().backward()
        results = [fc.weight.grad, torch.tensor(sizes)]
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_gradients_and_random_state_are_the_same(program, traced, name):
    if "torch.jit" in PROGRAMS[name] and not hasattr(torch.jit, "trace"):
        pytest.skip("torch 2.16 has no TorchScript")
    plain = runpy.run_path(str(program(PROGRAMS[name])))["results"]
    state = torch.get_rng_state()
    run = traced(PROGRAMS[name])
    assert (run.error, run.reports) == (None, [])
    torch.testing.assert_close(run.names["results"], plain, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)


def test_warnings_name_the_programs_lines(program, traced):
    source = """
        import warnings
        with warnings.catch_warnings(record=True) as shown:
            warnings.simplefilter("default")
            for _ in range(2):
                F.mse_loss(x[:, :1], x[0])
                F.mse_loss(x[:, :1], x[0])
                fc(x).grad
                torch.tensor(x)
        places = [(each.filename, each.lineno) for each in shown]
    """
    plain = runpy.run_path(str(program(source)))["places"]
    assert len(plain) == 4
    assert traced(source).names["places"] == plain


def test_it_sees_all_that_it_hooks(capsys):
    with tracing():
        assert capsys.readouterr().err == ""


def test_it_says_which_hook_has_no_effect(monkeypatch, capsys):
    monkeypatch.setattr(interception, "GENERATORS", ("renamed",))
    with tracing():
        (warning,) = capsys.readouterr().err.splitlines()
    assert "cannot see non-reentrant checkpoints" in warning


@pytest.mark.parametrize("reentrant", [True, False])
def test_no_tensor_is_kept_alive(reentrant):
    layer = nn.Linear(4, 4)
    torch.optim.SGD(layer.parameters(), 0.1).step()  # The first one imports, and leaves cycles.
    # A reference cycle would hold a GPU's memory until the collector runs.
    gc.disable()
    try:
        with tracing():
            hidden = layer(torch.randn(4, 4))
            hidden[0] += 1
            output = checkpoint(layer, hidden.relu_(), use_reentrant=reentrant)
            output.sum().backward()
            torch.optim.SGD(layer.parameters(), 0.1).step()
            tensors = [weakref.ref(tensor) for tensor in (hidden, output, layer.weight)]
            memory = torch.multiprocessing.reductions.StorageWeakRef(hidden.untyped_storage())
            del hidden, output, layer
            assert [tensor() for tensor in tensors] == [None] * 3
            assert memory.expired()
    finally:
        gc.enable()


def test_memory_stays_flat_over_ten_thousand_steps():
    weight = nn.Parameter(torch.ones(2))
    optimizer = torch.optim.SGD([weight], 1e-3)

    def blocks_after(steps):
        for step in range(steps):
            hidden = (weight * torch.rand(2)).relu_()
            if step % 20 == 0:
                hidden = checkpoint(torch.sin, hidden, use_reentrant=step % 40 == 0)
            hidden.sum().backward()
            weight.detach().mul_(0.5)
            if step % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()
        gc.collect()
        return sys.getallocatedblocks()

    with tracing():
        early = blocks_after(1_000)
        # The notes on dead storages are dropped some hundreds at a time, at ten blocks each.
        assert blocks_after(9_000) - early < 8_000


def test_the_graph_goes_on_failing_after_a_report(traced):
    run = traced("""
        loss = fc(x).exp().add_(1).sum()
        errors = []
        for _ in range(2):
            try:
                loss.backward(retain_graph=True)
            except RuntimeError as error:
                errors.append(str(error))
    """)
    first, second = run.names["errors"]
    assert first == second
    assert len(run.reports) == 1


@pytest.mark.parametrize("part", ["capture", "version_of", "explain_modified", "mark_freed"])
def test_a_failure_of_its_own_leaves_the_programs_error(monkeypatch, capsys, part):
    monkeypatch.setattr(reporter, "fix_advice", lambda location: None)
    monkeypatch.setattr(observer, part, lambda *_: 1 / 0)
    weight = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="modified by an inplace") as caught, tracing():
        weight.sin().sum().backward()
        weight.exp().add_(1).sum().backward()
    assert caught.value.__context__ is None
    assert capsys.readouterr().err.count("the tracer failed (ZeroDivisionError") == 1


def test_everything_is_put_back():
    def state():
        owners = threading.Thread, nn.ReLU, nn.MultiheadAttention, torch.autograd.Variable
        owners += torch.utils.checkpoint, *torch.autograd.Function.__mro__
        owners += nn.Module, nn.DataParallel, torch.optim.Optimizer, torch.utils
        return [dict(vars(owner)) for owner in owners], torch._C._len_torch_function_stack()

    with tracing():  # Its first start imports more of torch.
        pass
    before = state()
    with tracing() as outer, tracing() as inner:
        assert inner is outer
        assert state() != before
    assert state() == before
