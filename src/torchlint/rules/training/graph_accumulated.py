"""A training loop sums or collects tensors that still have their graph.

Backward frees a graph's saved tensors but not its nodes. A running total or a list of losses keeps
the nodes of every step alive, so memory grows until the total is dropped.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    loss = model(batch).mean()
    loss.backward()
    optimizer.step()
    total += loss
assert total.grad_fn is None
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0
for batch in torch.randn(8, 2, 4):
    optimizer.zero_grad()
    loss = model(batch).mean()
    loss.backward()
    optimizer.step()
    total += loss.detach()
assert total.grad_fn is None
```

## Fix safety

Unsafe: `.detach()` keeps every value, but code out of sight may ask the total for its graph.

## Known misses

- Totals that are kept by a library's class, or in a container that is made out of sight.
- Loops without a backward. TL411 finds those that run a model in eval mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

from torchlint.analysis.model.events import Backward, Event, Invocation, Iteration
from torchlint.analysis.model.logic import FALSE, Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    NONE,
    Const,
    GraphNode,
    Sequence,
    Tensor,
    Unknown,
    Value,
    options_of,
)
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.graph import Graph
from torchlint.analysis.query.queries import alternatives, tensor_of
from torchlint.analysis.query.timeline import Timeline
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_LONGEST_DETOUR = 3  # operations between the loss and what is kept, as in `loss.mean() * size`


@dataclass(frozen=True, slots=True)
class Addition:
    """A value is added to a total or a list that an earlier iteration has added to."""

    event: Event
    value: Value
    iteration: Iteration


def additions(timeline: Timeline) -> Iterator[Addition]:
    for addition in chain(_sums(timeline), _appends(timeline)):
        if not _is_dropped_at_each_step(timeline, addition):
            yield addition


def _is_dropped_at_each_step(timeline: Timeline, addition: Addition) -> bool:
    """Whether the total only spans the batches of one step, as with gradient accumulation."""
    event, iteration, logic = addition.event, addition.iteration, timeline.logic
    variable = event.place.inputs[0][0] if event.place.inputs else None
    if type(variable) is not nodes.Name or not event.place.shares_call_with(iteration.place):
        return False
    options = options_of((iteration.variables or {}).get(variable.name, NONE))
    anew = logic.any_of(guard for guard, value in options if _is_new_total(value, event))
    if len(options) == 1 or not anew:
        return False
    steps = logic.any_of(map(timeline.acting, timeline.within(timeline.steps, iteration)))
    return bool(steps) and logic.implies(logic.both(event.guard, steps), anew)


def _is_new_total(value: Value, after: Event) -> bool:
    return type(value) is Const or (type(value) is Sequence and value.time > after.time)


def _sums(timeline: Timeline) -> Iterator[Addition]:
    for event in timeline.operations(("__iadd__", "__add__")):
        iteration = timeline.iteration(event)
        for total in alternatives(event.arguments["input"]) if iteration and event.grad else ():
            tensor = tensor_of(total)
            if iteration and tensor and tensor.storage.time < iteration.time:
                earlier = [w.place for w in tensor.storage.writes if w.time < iteration.time]
                if any(p and p.node is event.place.node for p in (tensor.storage.place, *earlier)):
                    yield Addition(event, event.arguments.get("other", NONE), iteration)


def _appends(timeline: Timeline) -> Iterator[Addition]:
    emptied = {receiver(call) for call in timeline.calls(".pop", ".clear")}
    latest: dict[tuple[Value, nodes.Node], Invocation] = {}
    for call in timeline.calls(".append"):
        target = receiver(call)
        if type(target) is Sequence and target not in emptied and call.place.in_project:
            earlier, latest[target, call.place.node] = latest.get((target, call.place.node)), call
            if earlier and (iteration := timeline.repeating(earlier, call)):
                yield Addition(call, call.call.get(0) or NONE, iteration)


def spent_by(timeline: Timeline, graph: Graph, addition: Addition) -> Backward | None:
    """The backward that frees each iteration's graph of the value, if none runs the total's."""
    logic, event, iteration = timeline.logic, addition.event, addition.iteration
    backwards = [
        b
        for b in timeline.within(timeline.backwards, iteration)
        if timeline.iteration(b) is iteration
    ]
    if not backwards or any(event.place in graph.places_reached(b) for b in backwards):
        return None
    trained = logic.any_of(backward.guard for backward in backwards)
    for guard, value in options_of(addition.value):
        tensor = tensor_of(value)
        node = tensor and tensor.history.node
        if not node or node.time < iteration.time:
            continue
        freed = {
            b: logic.both(b.guard, _frees(graph, b, value, node, iteration)) for b in backwards
        }
        if not any(freed.values()):
            continue
        kept = logic.all_of(event.guard, guard, node.guard)
        is_tracked = logic.must_happen(logic.all_of(event.guard, guard, trained), node.guard)
        if is_tracked and logic.must_happen(kept, logic.any_of(freed.values())):
            return next(backward for backward in backwards if logic.overlap(kept, freed[backward]))
    return None


def _frees(
    graph: Graph, backward: Backward, value: Value, node: GraphNode, iteration: Iteration
) -> Guard:
    """The runs in which a backward frees the graph that a value has, or is a few steps from."""
    sources, reach = [node], graph.reach(backward)
    for _ in range(_LONGEST_DETOUR):
        sources += [parent for at in sources if not at.is_guessed for _, parent in at.parents]
    if type(value) is not Tensor:
        # Any part of an unknown result may be a number, except the one that is backpropagated.
        if not _may_be_loss(value, backward):
            return FALSE
        near = {at for _, root in backward.roots for at in _before_scaling(root)}
        reach = {at: guard for at, guard in reach.items() if at in near}
    reached = graph.logic.any_of(
        reach[at] for at in sources if at in reach and at.time > iteration.time
    )
    return graph.logic.both(reached, backward.frees)


def _before_scaling(root: GraphNode) -> list[GraphNode]:
    """A backward's root, and the loss that a scaler has made it of."""
    is_scaled = root.operation in training.SCALINGS
    return [root, *(parent for _, parent in root.parents if is_scaled)]


def _may_be_loss(value: Value, backward: Backward) -> bool:
    # It is the receiver, or the argument of a framework's `backward`.
    given = [part for _, whole in (backward.place.inputs or [])[:2] for part in alternatives(whole)]
    if any(root.operation in training.SCALINGS for _, root in backward.roots):
        given += [
            part
            for _, root in backward.roots
            for _, whole in ((root.place and root.place.inputs) or [])[1:2]
            for part in alternatives(whole)
        ]
    return value in given or not any(type(v) is Unknown and v.parent for v in (value, *given[:1]))


@rule("TL401", "graph-accumulated", __doc__, fix="unsafe", is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    for addition in additions(timeline) if timeline.backwards else ():
        place = addition.event.place
        backward = spent_by(timeline, context.graph, addition)
        if backward and (anchor := anchor_of(place, backward.place)):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} keeps a tensor with its graph after the step is "
                "over, so memory grows with every step; keep the result of .detach() or .item()",
                [(backward.place, "the graph is not needed after this")],
                partial(_detach, context, place) if anchor is place else None,
            )


def _detach(context: Context, place: Place) -> Fix | None:
    if not place.inputs or len(place.inputs) != 2:
        return None
    edit = context.edit.expression(place.inputs[1][0], codemods.call_method("detach"))
    return make_fix("detach it", edit, safe=False)
