"""A hand-written gather picks its rank's gradient before it sums over the ranks.

Each rank then adds up slices that belong to different ranks, and the gradient is silently wrong.
Sum the whole gradient first, and then pick the slice.

## Example

```python
import torch.distributed as dist

dist.init_process_group("gloo")


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, local):
        parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, local)
        return torch.stack(parts)

    @staticmethod
    def backward(ctx, incoming):
        own = incoming[dist.get_rank()].clone()
        dist.all_reduce(own)
        return own


local = torch.ones(1, requires_grad=True)
Gather.apply(local)[0].sum().backward()
assert local.grad == (2 if dist.get_rank() == 0 else 0)
```

## Use instead

```python
import torch.distributed as dist

dist.init_process_group("gloo")


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, local):
        parts = [torch.empty_like(local) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, local)
        return torch.stack(parts)

    @staticmethod
    def backward(ctx, incoming):
        total = incoming.clone()
        dist.all_reduce(total)
        return total[dist.get_rank()]


local = torch.ones(1, requires_grad=True)
Gather.apply(local)[0].sum().backward()
assert local.grad == (2 if dist.get_rank() == 0 else 0)
```

## Fix safety

There is no fix.

## Known misses

- A backward with a loop, or one that slices by other means than an index.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.assignments import sources
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.knowledge import distributed
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL608", "slice-before-reduction", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for reduction, part in slices_reduced(context.journal):
        yield Finding(
            reduction.node,
            f"{context.quote(part)} is a different slice on each rank, so summing it over the "
            "ranks will silently give a wrong gradient; all_reduce the whole gradient, and then "
            "slice it",
            [(part, "sliced here")],
        )


def slices_reduced(journal: Journal) -> Iterator[tuple[Place, nodes.Node]]:
    """Each `all_reduce` of the rank's own slice in a gather's backward, with that slice."""
    gathers = (event.place.function for event in callees.calls(journal, *distributed.GATHERS))
    classes = {function.owner.node for function in gathers if function and function.owner}
    for event in callees.calls(journal, "torch.distributed.all_reduce"):
        function, call = event.place.function, event.place.node
        if not (function and function.owner and function.owner.node in classes):
            continue
        is_backward = function.node.name == "backward" and event.place.in_project
        if is_backward and "torch.autograd.Function" in queries.library_bases(function.owner):
            if type(call) is nodes.Call and call.arguments:
                found = sources(call.arguments[0].value, function.node, ())
                if len(found) == 1 and found[0] and found[0].start < call.end:
                    if _is_own_slice(found[0], function.node):
                        yield event.place, found[0]


def _is_own_slice(node: nodes.Node, backward: nodes.Function) -> bool:
    """Whether a node is one part of the incoming gradients, picked by no loop or constant."""
    if type(node) is not nodes.Subscript or type(node.value) is not nodes.Name:
        return False
    loops = any(isinstance(each.statement, nodes.For | nodes.Clause) for each in bindings(backward))
    return (
        node.value.name in (parameter.name for parameter in backward.parameters[1:])
        and bool(nodes.names_in(node.index))
        and not loops
    )
