"""An evaluation loop runs a model with gradients enabled.

`eval()` does not turn autograd off. Each forward pass keeps its activations for a backward that
never comes, which costs as much memory as training does.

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

- Functions that nothing in the file calls, since their caller may turn gradients off.
- Evaluation without a call of `eval()`.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import (
    Backward,
    Event,
    Invocation,
    Turn,
)
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query.queries import tensors
from torchlint.analysis.query.timeline import identity, is_in_script, receiver
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL411", "evaluation-builds-graphs", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    reported: set[nodes.Node] = set()  # one report is enough for a loop
    for switch in timeline.calls(".eval"):
        if not is_in_script(switch.place) and not timeline.previous(timeline.backwards, switch):
            continue
        model, back = identity(receiver(switch)), timeline.next(timeline.calls(".train"), switch)
        for call in timeline.between(context.events(Invocation), switch, back):
            if identity(call.callee) is not model or not call.grad:
                continue
            turn, anchor = timeline.turn(call), call.place.beside(switch.place)
            if not turn or turn.place.node in reported or not anchor.is_checked:
                continue
            if _builds_idle_graph(context, switch, call, turn):
                reported.add(turn.place.node)
                yield Finding(
                    anchor.node,
                    f"{context.quote(anchor)} runs a model in eval mode with gradients on, so "
                    "every batch builds a graph that nothing uses; put the loop under "
                    "torch.no_grad()",
                    [
                        (switch.place, "eval() does not turn gradients off"),
                        (call.place, "run here"),
                    ],
                )


def _builds_idle_graph(context: Context, switch: Event, call: Invocation, turn: Turn) -> bool:
    timeline, logic, result = context.timeline, context.logic, call.place.result
    built = [
        node
        for tensor in (tensors(result) if result else ())
        if (node := tensor.history.node) and node.time > call.time and not node.is_guessed
    ]
    # In a loop that also trains, the model may be a frozen part of the objective.
    around = next((each for each in timeline.turns(call) if each.time > switch.time), turn)
    return bool(
        built
        and not call.place.frame.forward
        and not _may_differentiate(call)
        and not timeline.within(context.events(Backward), around)
        and not timeline.within(timeline.calls(".backward", ".step", ".requires_grad_"), around)
        and logic.must_happen(call.guard, switch.guard)
        and logic.must_happen(call.guard, logic.any_of(node.guard for node in built))
        and not any(context.graph.reaching(built))
    )


def _may_differentiate(call: Invocation) -> bool:
    """A forward in another file may take gradients itself, in a part that was not followed."""
    cls = call.callee.cls if type(call.callee) is Instance else None
    if cls is None or cls.scope.module is call.place.module:
        return False
    return bool(names.BACKWARD_CALL.search(cls.scope.module.source.text))
