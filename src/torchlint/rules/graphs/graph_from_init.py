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
- Results of a constructor's argument that nothing shows to be a module with weights.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Store
from torchlint.analysis.model.logic import TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import GraphNode, Instance, Tensor, Unknown
from torchlint.analysis.query import callees, evidence, queries
from torchlint.analysis.query.graph import Graph, results_in
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import FREED, MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL102", "graph-kept-from-init", __doc__, fix="unsafe", errors=(FREED, MODIFIED))
def check(context: Context) -> Iterator[Finding]:
    for store, use in kept_from_constructor(context.graph):
        node, edit = store.place.node, None
        if type(node) is nodes.Assign and node.value and isinstance(store.value, Tensor | Unknown):
            edit = context.edit.expression(node.value, codemods.call_method("detach"))
        yield Finding(
            node,
            f"`{store.name}` is computed from parameters once, in __init__, and keeps its graph, "
            "so the second backward() will raise; compute it in forward to keep it learning, or "
            "detach() it to freeze its initial value",
            [(use, "used in every forward")],
            make_fix("detach it", edit, safe=False),
        )


def kept_from_constructor(graph: Graph) -> Iterator[tuple[Store, Place | None]]:
    """What a module computes from parameters once and trains through, with a use in forward."""
    logic, journal = graph.logic, graph.journal
    for store in journal.all(Store):
        place = store.place
        if not (place.in_project and place.in_constructor) or place.in_forward:
            continue
        if not queries.is_module(store.owner) or type(store.value) is Instance:
            continue
        kept = [node for node in results_in(store) if _is_used_up(graph, node)]
        backwards = [
            backward
            for backward, reached in (graph.reaching(kept) if kept else ())
            if logic.can_happen(logic.both(store.guard, backward.guard), reached)
        ]
        if len(backwards) > 1 or (backwards and not _is_given_a_graph(store, kept)):
            uses = (load.place for load in journal.all(Load) if load.store is store)
            yield store, next((use for use in uses if use.in_forward), None)


def _is_given_a_graph(store: Store, kept: list[GraphNode]) -> bool:
    """A module that is made from another's results may well be made anew in each step."""
    start = next(place for place in store.place.stack() if place.in_constructor).frame.scope.time
    return any(node.place and node.time < start for node in behind([(TRUE, n) for n in kept]))


def _is_used_up(graph: Graph, result: GraphNode) -> bool:
    reach = graph.walk([(TRUE, result)], evidence.certain_parents)
    return any(evidence.is_freed(node) or _is_borrowed_layer(graph, node) for node in reach)


def _is_borrowed_layer(graph: Graph, node: GraphNode) -> bool:
    """Whether a node is a call of a part of another object, which forward calls too."""
    layer = evidence.supposed_layer(node)
    if layer is None or type(layer.parent) is not Unknown:
        return False
    return any(call.place.in_forward for call in callees.calls_of(graph.journal, layer))
