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

- State that a module keeps on `self`, when the training loop is in another file.
- Graphs that are shared only in some iterations, or only under a flag.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Store
from torchlint.analysis.query import queries
from torchlint.analysis.query.graph import Reuse
from torchlint.knowledge.errors import FREED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL104", "second-backward", __doc__, errors=(FREED,))
def check(context: Context) -> Iterator[Finding]:
    for reuse in context.graph.reuses:
        first, second, made = reuse.first.place, reuse.second.place, reuse.node.place
        if made is None or not second.beside(first, made).is_checked:
            continue
        constructor = made.frame.constructor
        if (
            constructor
            and constructor.checked
            and constructor.receiver
            and queries.is_module(constructor.receiver)
        ):
            continue  # TL102
        anchor, shared = second.beside(first).nearest_checked(), made.beside(second)
        if anchor is None:
            continue
        if carrier := _carrier(context, reuse):
            yield Finding(
                carrier.place.node,
                f"`{carrier.name}` keeps its graph from one call of forward to the next, so the "
                f"backward on {context.line(second)} will raise in the second step; detach() it, "
                "or compute it anew in each step",
                [(first, "frees the graph"), (second, "needs it again")],
            )
            continue
        if first.beside(second).node is anchor.node:
            cause = (
                "the previous iteration's backward freed; detach() what is carried over, or "
                "compute it anew in each iteration"
            )
        else:
            cause = (
                f"{context.quote(first)} ({context.line(first)}) freed; detach() the shared "
                "tensor, add the losses, or pass retain_graph=True to the first"
            )
        yield Finding(
            anchor.node,
            f"{context.quote(anchor)} will raise: it goes back through {context.quote(shared)} "
            f"({context.line(shared)}), whose graph {cause}",
            [
                (shared, "this graph is built once"),
                (first, "freed here"),
                (second, "needed again here"),
            ],
        )


def _carrier(context: Context, reuse: Reuse) -> Store | None:
    """The attribute by which a module carried the freed graph into its next forward."""
    again = context.graph.reach(reuse.second)
    for load in context.own_events(Load):
        store = load.store
        if (
            store
            and store.time < reuse.first.time < load.time < reuse.second.time
            and load.place.frame.forward
        ):
            if store.place.is_checked and any(
                tensor.history.node in again for tensor in queries.tensors(store.value)
            ):
                return store if store.place.frame.forward else None
    return None
