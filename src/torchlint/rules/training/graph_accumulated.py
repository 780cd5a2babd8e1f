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
from functools import partial

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.totals import additions, spent_by
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL401", "graph-accumulated", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    for addition in additions(timeline) if timeline.backwards else ():
        place = addition.event.place
        backward = spent_by(timeline, context.graph, addition)
        if backward and (anchor := anchor_of(place, backward.place)):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} keeps a tensor with its graph after the step is "
                "over, so memory grows with every step; keep its .detach() or .item()",
                [(backward.place, "the graph is not needed after this")],
                partial(_detach, context, place) if anchor is place else None,
            )


def _detach(context: Context, place: Place) -> Fix | None:
    if not place.inputs or len(place.inputs) != 2:
        return None
    edit = context.edit.expression(place.inputs[1][0], codemods.call_method("detach"))
    return make_fix("detach it", edit, safe=False)
