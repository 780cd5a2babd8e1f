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

- Totals that are kept by a class of another file, or in a container that is made out of sight.
- Loops without a backward. TL411 finds those that run a model in eval mode.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import (
    Backward,
    Event,
    Invocation,
    Turn,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import NONE, Sequence, Tensor, Unknown, Value
from torchlint.analysis.query.queries import alternatives, tensor_of
from torchlint.analysis.query.timeline import receiver
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_LONGEST_DETOUR = 3  # operations between the loss and what is kept, as in `loss.mean() * size`


@rule("TL401", "graph-accumulated", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    if not timeline.backwards:
        return
    for event, value, turn in (*_sums(context), *_appends(context)):
        for backward in timeline.within(timeline.backwards, turn):
            anchor = event.place.beside(backward.place)
            if anchor.is_checked and _is_spent(context, event, value, backward, turn):
                yield Finding(
                    anchor.node,
                    f"{context.quote(anchor)} keeps a tensor with its graph after the step is "
                    "over, so memory grows with every step; keep its .detach() or .item()",
                    [(backward.place, "the graph is not needed after this")],
                    _detach(context, event.place) if anchor is event.place else None,
                )


def _sums(context: Context) -> Iterator[tuple[Event, Value, Turn]]:
    """What is added to a total that an earlier turn has added to."""
    for event in context.timeline.operations(("__iadd__", "__add__")):
        turn = context.timeline.turn(event)
        for total in alternatives(event.arguments["input"]) if turn and event.grad else ():
            tensor = tensor_of(total)
            if turn and tensor and tensor.storage.time < turn.time:
                made = tensor.storage.place
                if event.name == "__iadd__" or (made and made.node is event.place.node):
                    yield event, event.arguments.get("other", NONE), turn


def _appends(context: Context) -> Iterator[tuple[Event, Value, Turn]]:
    timeline = context.timeline
    emptied = {receiver(call) for call in timeline.calls(".pop", ".clear")}
    latest: dict[tuple[Value, nodes.Node], Invocation] = {}
    for call in timeline.calls(".append"):
        target = receiver(call)
        if type(target) is Sequence and target not in emptied and call.place.is_checked:
            earlier, latest[target, call.place.node] = latest.get((target, call.place.node)), call
            if earlier and (turn := timeline.repeating(earlier, call)):
                yield call, call.call.get(0) or NONE, turn


def _is_spent(context: Context, event: Event, value: Value, backward: Backward, turn: Turn) -> bool:
    """Whether each turn's backward frees the value's graph without going through the total."""
    logic, tensor = context.logic, tensor_of(value)
    node = tensor and tensor.history.node
    if (
        not tensor
        or not node
        or node.time < turn.time
        or context.timeline.turn(backward) is not turn
    ):
        return False
    reach = context.graph.reach(backward)
    if any(reached.place is event.place for reached in reach):
        return False
    sources = [node]
    for _ in range(_LONGEST_DETOUR):
        sources += [parent for at in sources if not at.is_guessed for _, parent in at.parents]
    if type(value) is not Tensor:
        # Any part of an unknown result may be a number, except the one that is backpropagated.
        if not _may_be_loss(context, value, backward):
            return False
        reach = {root: guard for guard, root in backward.roots}
    reached = logic.any_of(reach[at] for at in sources if at in reach and at.time > turn.time)
    return logic.must_happen(
        logic.both(event.guard, backward.guard), logic.all_of(reached, backward.frees, node.guard)
    ) and logic.must_happen(logic.both(event.guard, node.guard), backward.guard)


def _may_be_loss(context: Context, value: Value, backward: Backward) -> bool:
    # It is the receiver, or the argument of a framework's `backward`.
    given = [part for _, part in (backward.place.inputs or [])[:2]]
    return value in given or not any(type(v) is Unknown and v.parent for v in (value, *given[:1]))


def _detach(context: Context, place: Place) -> Fix | None:
    if not place.inputs or len(place.inputs) != 2:
        return None
    edit = context.edit.expression(place.inputs[1][0], codemods.call_method("detach"))
    return make_fix("detach it", edit, safe=False)
