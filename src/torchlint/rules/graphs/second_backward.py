"""A backward pass goes through a graph that an earlier one has freed.

Backward frees the saved tensors of every node that it runs. It happens again when two losses share
a forward pass, when `autograd.grad` came first, or when a hidden state, a running total, a cache
or a list carries a tensor from one iteration into the next.

## Error

```text
Trying to backward through the graph a second time
```

## Example

```python
cell, state = nn.GRUCell(3, 4), torch.zeros(1, 4)
for _ in range(3):
    state = cell(torch.randn(1, 3), state)
    state.sum().backward()
```

## Use instead

```python
cell, state = nn.GRUCell(3, 4), torch.zeros(1, 4)
for _ in range(3):
    state = cell(torch.randn(1, 3), state.detach())
    state.sum().backward()
```

## Fix safety

There is no fix. Detaching, recomputing and adding the losses mean different things, and
`retain_graph=True` on a carried state only trades this error for the in-place one.

## Known misses

- State that a module keeps on `self`, when no training loop of the project is seen to run it.
- Graphs that are freed or kept only in some iterations, or only under a flag.
- Graphs inside code that is out of sight, unless it is known to be a module and the same part of
  its result is used twice.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal, Load, Store, frame_of
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import queries
from torchlint.analysis.query.assignments import name_read
from torchlint.analysis.query.graph import Graph, Reuse, results_in
from torchlint.ir import nodes
from torchlint.knowledge.errors import FREED
from torchlint.rules.context import Context, Finding
from torchlint.rules.quotes import quoted
from torchlint.rules.rule import rule


@rule("TL104", "second-backward", __doc__, errors=(FREED,))
def check(context: Context) -> Iterator[Finding]:
    for reuse in context.graph.reuses:
        first, second, made = reuse.first.place, reuse.second.place, reuse.node.place
        if made is None or not second.beside(first, made).in_project:
            continue
        anchor = second.beside(first).nearest_in_project()
        if anchor is None or is_built_by_module(made):  # the latter is for TL102
            continue
        # A function that computes a loss of its own and runs its backward is at fault itself.
        own = second.beside(*(root.place for _, root in reuse.second.roots if root.place))
        if own.in_project and own.frame.depth > anchor.frame.depth:
            anchor = anchor if own.function in [p.function for p in first.stack()] else own
        store = carrier(context.graph, reuse)
        if store and (store.place.in_forward or first.node is second.node):
            yield _carried(context, reuse, anchor, store)
        else:
            yield _shared(context, reuse, anchor, made)


def _carried(context: Context, reuse: Reuse, anchor: Place, store: Store) -> Finding:
    kept, second = store.place, reuse.second.place
    is_own = kept.in_project and kept.in_forward
    return Finding(
        kept.node if is_own else anchor.node,
        f"{_target(store)}{'' if is_own else f' ({context.line(kept)})'} keeps its graph from one "
        f"iteration to the next, so the backward on {context.line(second)} will raise in the "
        "second; detach() it, or compute it anew in each iteration",
        [(kept, "kept here"), (reuse.first.place, "frees the graph"), (second, "needs it again")],
    )


def _target(store: Store) -> str:
    text = store.place.module.source.text
    spelled = (
        text[node.start : node.end]
        for node in nodes.find(nodes.Attribute, store.place.node)
        if node.name == store.name
    )
    return quoted(next(spelled, store.name))


def _shared(context: Context, reuse: Reuse, anchor: Place, made: Place) -> Finding:
    first, second = reuse.first.place, reuse.second.place
    # Where one call leads to both, name what is inside it.
    shared = next(
        (p for p in made.stack()[_depth(made, second) :] if p.node is not anchor.node), made
    )
    if first.beside(second).node is anchor.node:
        cause = (
            "the previous iteration's backward freed; detach() what is carried over, or compute "
            "it anew in each iteration"
        )
    else:
        cause = (
            f"{context.quote(first)} ({context.line(first)}) freed; compute it under "
            "torch.no_grad() if it is not to be trained, or sum the losses and call backward once"
        )
    return Finding(
        anchor.node,
        f"{context.quote(anchor)} will raise: it goes back through {context.quote(shared)} "
        f"({context.line(shared)}), whose graph {cause}",
        [
            (shared, "this graph is built once"),
            (first, "freed here"),
            (second, "needed again here"),
        ],
    )


def _depth(place: Place, other: Place) -> int:
    return place.stack().index(place.beside(other))


def is_built_by_module(place: Place) -> bool:
    """Whether a place is in the constructor of one of the project's modules."""
    frame = place.frame.constructor
    return bool(frame and frame.in_project and frame.receiver and queries.is_module(frame.receiver))


def carrier(graph: Graph, reuse: Reuse) -> Store | None:
    """The attribute by which the freed graph got into the next step."""
    again, freed = graph.reach(reuse.second), reuse.first.time
    carried = {
        parent: node.place
        for node in again
        for _, parent in node.parents
        if node.place and parent.time < freed < node.time
    }
    for store in graph.journal.all(Store):
        for result in results_in(store) if store.time < reuse.second.time else ():
            use = carried.get(result)
            if use and store.time < use.time and _reads(graph.journal, use, store.name):
                return store
    return None


def _reads(journal: Journal, use: Place, attribute: str) -> bool:
    """Whether one of the calls that lead to a place reads an attribute of this name."""
    loads, stack = journal.by(Load, frame_of), use.stack()
    read = [load.place.node for place in stack for load in loads.get(place.frame, ())]
    read += [node for place in stack for node, _ in place.inputs or ()]  # of any object
    return any(name_read(node) == attribute for node in read)
