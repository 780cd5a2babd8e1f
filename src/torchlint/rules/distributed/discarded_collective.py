"""The result of a functional collective is discarded, so it has no effect.

Those of `torch.distributed.nn.functional` and `_functional_collectives` return a new tensor, where
their namesakes in `torch.distributed` work in place. Each rank silently goes on with its own value.

## Example

```python
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce

dist.init_process_group("gloo")
total = torch.ones(1)
all_reduce(total, "sum", dist.group.WORLD)
assert total == dist.get_world_size()
```

## Use instead

```python
import torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce

dist.init_process_group("gloo")
total = torch.ones(1)
total = all_reduce(total, "sum", dist.group.WORLD)
assert total == dist.get_world_size()
```

## Fix safety

There is no fix. Assign the result.

## Known misses

- A result that is assigned, and never read.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Discarded, Invocation, Journal
from torchlint.analysis.query import callees
from torchlint.knowledge import distributed
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL607", "collective-result-discarded", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for call in discarded_results(context.journal):
        yield Finding(
            call.place.node,
            f"{context.quote(call.place)} returns its result and changes nothing in place, so each "
            "rank will silently keep its own value; assign the result",
        )


def discarded_results(journal: Journal) -> Iterator[Invocation]:
    """Calls of collectives that return their result, where nothing takes it."""
    discarded = {event.place.node for event in journal.all(Discarded)}
    for event in callees.calls(journal, *distributed.FUNCTIONAL):
        if event.place.node in discarded:
            yield event
