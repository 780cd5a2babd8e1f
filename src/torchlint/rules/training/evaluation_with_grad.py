"""An evaluation loop runs a model with gradients enabled.

`eval()` does not turn autograd off. Each forward pass keeps its activations for a backward that
never comes, which costs as much memory as training does. A loop that hands the result to NumPy
raises, which TL108 reports.

## Example

```python
model = nn.Linear(4, 1)
model.eval()
for batch in torch.randn(8, 2, 4):
    scores = model(batch)
assert scores.grad_fn is None
```

## Use instead

```python
model = nn.Linear(4, 1)
model.eval()
with torch.no_grad():
    for batch in torch.randn(8, 2, 4):
        scores = model(batch)
assert scores.grad_fn is None
```

## Fix safety

There is no fix: how much belongs under `torch.no_grad()` is a choice.

## Known misses

- Functions that nothing in the project calls, since their caller may turn gradients off.
- Evaluation without a call of `eval()`.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, Invocation, Iteration
from torchlint.analysis.model.values import Instance, Unknown
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.query.queries import identity, tensors
from torchlint.analysis.query.references import References
from torchlint.analysis.query.timeline import Timeline
from torchlint.core.reads import memoized
from torchlint.ir import nodes
from torchlint.knowledge import names, training
from torchlint.project.modules import LoadedModule
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL411", "evaluation-builds-graphs", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    reported: set[nodes.Node] = set()  # one report is enough for a loop
    models = {identity(receiver(call)): receiver(call) for call in timeline.calls(".eval")}
    for call in (call for model in models.values() for call in timeline.calls_of(model)):
        iteration = timeline.iteration(call)
        if (
            not call.grad
            or call.place.in_forward
            or not iteration
            or iteration.place.node in reported
        ):
            continue
        switch = _switch_to_eval(context, call)
        if (
            switch
            and (anchor := anchor_of(call.place, switch.place))
            and not _also_trains(context, switch, call, iteration)
            and builds_idle_graph(timeline, context.graph, call)
            and not _may_differentiate(context, call)
        ):
            reported.add(iteration.place.node)
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} runs a model in eval mode with gradients on, so "
                "every batch builds a graph that nothing uses; put the loop under "
                "torch.no_grad()",
                [(switch.place, "eval() does not turn gradients off"), (call.place, "run here")],
            )


def _switch_to_eval(context: Context, call: Invocation) -> Invocation | None:
    """The `eval()` that a call runs under, unless a caller may have turned gradients off."""
    timeline = context.timeline
    evals, back = timeline.calls_on(call.callee, ".eval"), timeline.calls(".train")
    for switch in timeline.each_between(evals, timeline.previous(back, call), call, True):
        if context.runs.must_happen(switch, given=[call]):
            has_grad = switch.place.in_script or timeline.previous(timeline.backwards, switch)
            return switch if has_grad else None
    return None


def _also_trains(
    context: Context, switch: Invocation, call: Invocation, iteration: Iteration
) -> bool:
    """Whether the loop also trains, so that the model may be a frozen part of the objective."""
    timeline = context.timeline
    around = next(
        (each for each in timeline.iterations(call) if each.time > switch.time), iteration
    )
    return bool(
        timeline.within(context.events(Backward), around)
        or timeline.within(timeline.calls(".backward", ".step", ".requires_grad_"), around)
    )


def builds_idle_graph(timeline: Timeline, graph: Graph, call: Invocation) -> bool:
    """Whether a module's result always has a graph of torch's, which no backward runs."""
    logic, result = timeline.logic, call.place.result
    built = [
        (logic.both(node.guard, tensor.history.needs_grad), node)
        for tensor in (tensors(result) if result else ())
        if (node := tensor.history.node) and node.time > call.time and not node.is_guessed
    ]
    return bool(
        built
        and logic.must_happen(call.guard, logic.any_of(guard for guard, _ in built))
        and timeline.provenance.is_torch(call.place, built)
        and not any(graph.reaching([node for _, node in built]))
    )


def _may_differentiate(context: Context, call: Invocation) -> bool:
    """A forward in another file may take gradients itself, in a part that was not followed."""
    if type(call.callee) is Unknown and not names.LIBRARY_MODEL.fullmatch(call.callee.origin):
        # It may be any of the project's models.
        around = context.at(call.place).surroundings
        takers = around.files_using("torch.autograd.grad", kinds=("call",))
        return any(path != around.path for path in takers)
    cls = call.callee.cls if type(call.callee) is Instance else None
    module = cls.scope.module if cls else call.place.module
    return module is not call.place.module and _takes_gradients(module)


@memoized(8)
def _takes_gradients(module: LoadedModule) -> bool:
    has_backward = not training.BACKWARD_METHODS.isdisjoint(nodes.attributes_in(module.ir))
    return has_backward or any(References(module).calls("torch.autograd.grad"))
