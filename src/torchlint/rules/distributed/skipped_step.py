"""A rank skips a backward, or leaves the loop, because of its own batch.

The loss differs between ranks, and so does an error such as running out of memory. The ranks that
go on wait for the gradients of the one that skipped, and the job hangs or fails. Agree on the
decision with `all_reduce`, or take it after backward from the averaged gradients.

## Error

```text
Timed out
```

## Example

```python
from datetime import timedelta

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo", timeout=timedelta(seconds=1))
model = DistributedDataParallel(nn.Linear(4, 1))
for batch in [torch.ones(2, 4) / dist.get_rank()]:
    loss = model(batch).sum()
    is_finite = torch.isfinite(loss).int()
    if not is_finite:
        continue
    loss.backward()
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
model = DistributedDataParallel(nn.Linear(4, 1))
for batch in [torch.ones(2, 4) / dist.get_rank()]:
    loss = model(batch).sum()
    is_finite = torch.isfinite(loss).int()
    dist.all_reduce(is_finite, op=dist.ReduceOp.MIN)
    if not is_finite:
        continue
    loss.backward()
```

## Fix safety

There is no fix.

## Known misses

- Tests of the batch itself, or of a metric that was computed without grad.
- Loaders that give the ranks different numbers of batches.
"""

from collections.abc import Iterator

from torchlint.analysis.query.skipped_steps import skipped_steps
from torchlint.knowledge.distributed import OUT_OF_STEP_ERRORS, UNFINISHED_REDUCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL605", "rank-skips-backward", __doc__, errors=(*OUT_OF_STEP_ERRORS, UNFINISHED_REDUCTION))
def check(context: Context) -> Iterator[Finding]:
    for step in skipped_steps(context.journal):
        cause = (
            "an error comes on one rank alone"
            if step.is_after_error
            else f"{context.quote(step.node)} depends on each rank's own batch"
        )
        yield Finding(
            step.node,
            f"{cause}, so one can skip the backward ({context.line(step.backward)}) in which the "
            "others wait for it, and the job will hang or fail; all_reduce the decision, so that "
            "all skip together",
            [(step.backward, "waits for all ranks")],
        )
