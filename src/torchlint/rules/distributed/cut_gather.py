"""A loss uses tensors from `dist.all_gather`, which passes no gradient back.

In a contrastive loss the gathered side of each similarity is then not trained. Nothing is raised,
and the gradient points another way than that of the full batch. It is fine to gather tensors that
need no grad, or to put the rank's own tensor back among the gathered ones.

## Example

```python
import torch.distributed as dist

dist.init_process_group("gloo")
keys = torch.ones(1, 4, requires_grad=True)
queries = torch.ones(1, 4, requires_grad=True)
parts = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
dist.all_gather(parts, keys)
(queries @ torch.cat(parts).T).sum().backward()
assert keys.grad is not None
```

## Use instead

```python
import torch.distributed as dist

dist.init_process_group("gloo")
keys = torch.ones(1, 4, requires_grad=True)
queries = torch.ones(1, 4, requires_grad=True)
parts = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
dist.all_gather(parts, keys)
parts[dist.get_rank()] = keys
(queries @ torch.cat(parts).T).sum().backward()
assert keys.grad is not None
```

## Fix safety

There is no fix. Putting the own tensor back gives the full batch's gradient only if every rank
computes the whole loss, and then divided by the number of ranks.
A gather with a backward is exact, but adds a collective to backward. The message names the one
that the project's oldest torch recommends.

## Known misses

- Gathers under `no_grad` or of detached tensors, which are taken to be meant.
- The frameworks' own gathers.
"""

from collections.abc import Iterator

from torchlint.analysis.model.distribution import Gathering
from torchlint.analysis.model.events import Backward, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import Reach, leading_to, walk
from torchlint.analysis.model.values import GraphNode
from torchlint.analysis.semantics.losses import is_part_of_criterion
from torchlint.knowledge.distributed import GATHERS_WITH_GRADIENTS
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_JOINS = frozenset({"cat", "concat", "concatenate", "stack", "vstack", "item assignment", "copy_"})


@rule("TL606", "gather-cuts-gradient", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for anchor, gather, use in cut_gathers(context.journal):
        source = "" if anchor is gather else " goes through all_gather, which"
        yield Finding(
            anchor.node,
            f"{context.quote(anchor)}{source} passes no gradient back, so the loss will "
            f"silently not train what was gathered; use `{_advice(context)}`, or detach the tensor "
            "if that is meant",
            [(gather, "gathered here"), (use, "used for the loss")],
        )


def _advice(context: Context) -> str:
    """The gather to recommend. With no release declared, one that every recent torch has."""
    torch = context.environment.releases()
    oldest = torch.oldest or torch.in_prose or ((0, 0) if torch.is_declared else (2, 13))
    return next(name for since, name in GATHERS_WITH_GRADIENTS.items() if since <= oldest)


def cut_gathers(journal: Journal) -> Iterator[tuple[Place, Place, Place]]:
    """Each `all_gather` whose results a loss uses, after the place to report and before its use."""
    logic = journal.logic
    for gathering in journal.all(Gathering):
        for backward in journal.around(Backward, gathering.time):
            if backward.time < gathering.time or not logic.overlap(backward.guard, gathering.guard):
                continue
            reach = walk(logic, backward.roots)
            runs = logic.assuming(reach.get(gathering.node, 0), gathering.supposed)
            if not logic.is_usual(
                logic.both(logic.assuming(backward.guard, gathering.supposed), runs)
            ):
                continue
            users = leading_to(reach, [gathering.node])
            is_loss = backward.kind == "backward" or any(map(is_part_of_criterion, users))
            if is_loss and not _is_put_back(gathering.node, users):
                uses = [node.place for node in reversed(users) if node.place]
                losses = (n.place for n in reversed(users) if n.place and is_part_of_criterion(n))
                meeting = gathering.place.beside(next(losses, backward.place))
                # A helper that gathers may serve metrics too, so another file's is not at fault.
                anchor = gathering.place.last_in(meeting.module)
                if anchor and anchor.in_project:
                    yield anchor, gathering.place, next(iter(uses), backward.place)


def _is_put_back(gather: GraphNode, users: Reach) -> bool:
    """Whether the gathered tensors are joined with something that has a history of its own."""
    return any(
        user.is_guessed
        or (
            user.operation in _JOINS
            and any(parent is not gather and parent not in users for _, parent in user.parents)
            and not all(parent.operation == gather.operation for _, parent in user.parents)
        )
        for user in users
    )
