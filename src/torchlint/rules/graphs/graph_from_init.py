"""`__init__` keeps a result that was computed from parameters, and `forward` uses it.

The result's graph is built once. The first backward frees it, and the optimizer changes the
weights that it saved, so the second step goes back through a stale graph.

## Error

```text
Trying to backward through the graph a second time
```

With `retain_graph=True` it becomes "modified by an inplace operation".

## Example

```python
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(4))
        self.scale = self.log_scale.exp()

    def forward(self, x):
        return x * self.scale


model = Scaled()
for _ in range(2):
    model(torch.randn(4, requires_grad=True)).sum().backward()
```

## Use instead

```python
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(4))

    def forward(self, x):
        return x * self.log_scale.exp()


model = Scaled()
for _ in range(2):
    model(torch.randn(4, requires_grad=True)).sum().backward()
```

## Fix safety

Unsafe. The fix detaches the result, which freezes it at its initial value. Computing it in
`forward` lets it follow the parameters and train them. Only you know which was meant.

## Known misses

- Results of sums and views alone. They raise nothing, although a sum goes stale too.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load, Store
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.values import GraphNode, Instance, Tensor, Unknown
from torchlint.analysis.query import queries
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import FREED, MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL102", "graph-kept-from-init", __doc__, fix="unsafe", errors=(FREED, MODIFIED))
def check(context: Context) -> Iterator[Finding]:
    logic = context.logic
    for store in context.own_events(Store):
        if (
            not store.place.frame.constructor
            or store.place.frame.forward
            or not queries.is_module(store.owner)
        ):
            continue
        if type(store.value) is Instance:
            continue
        kept = [
            node
            for tensor in queries.tensors(store.value)
            if (node := tensor.history.node) and node.place
        ]
        kept = [node for node in kept if node.time < store.time and _is_used_up(context, node)]
        for backward, reached in context.graph.reaching(kept) if kept else ():
            use = next(
                (
                    load
                    for load in context.events(Load)
                    if load.store is store and load.place.frame.forward
                ),
                None,
            )
            if logic.can_happen(logic.both(store.guard, backward.guard), reached):
                value = getattr(store.place.node, "value", None)
                is_tensor = type(store.place.node) is nodes.Assign and isinstance(
                    store.value, Tensor | Unknown
                )
                edit = (
                    context.edit.expression(value, codemods.call_method("detach"))
                    if value and is_tensor
                    else None
                )
                yield Finding(
                    store.place.node,
                    f"`{store.name}` is computed from parameters once, in __init__, and keeps its "
                    "graph, so the second backward() will raise; compute it in forward to keep "
                    "it learning, or detach() it to freeze its initial value",
                    [(use.place if use else None, "used in every forward")],
                    make_fix("detach it", edit, safe=False),
                )


def _is_used_up(context: Context, result: GraphNode) -> bool:
    """Whether a backward frees something behind a result."""
    reach = context.graph.walk(
        [(TRUE, result)], lambda node: [] if node.is_guessed else node.parents
    )
    return any(node.single_use and _is_sure_layer(context, node) for node in reach)


def _is_sure_layer(context: Context, node: GraphNode) -> bool:
    """Something unknown counts as a layer only if forward calls it too."""
    owners = [save.storage.owner for save in node.saves if type(save.storage.owner) is Unknown]
    calls = context.events(Invocation)
    return all(
        any(call.callee is owner and call.place.frame.forward for call in calls) for owner in owners
    )
