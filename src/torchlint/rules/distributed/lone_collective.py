"""Only some ranks make a call that needs them all, so the job hangs.

That is a collective of torch.distributed, a backward through a wrapper, FSDP's forward or
`state_dict()`, a forward through a wrapper that broadcasts buffers, or a framework's call such as
`wait_for_everyone` and Lightning's `save_checkpoint`. It is fine for each side of a test to make
its own call, for rank 0 to go first between two barriers, and to use a group of fewer ranks.

Saving often needs every rank too: `torch.distributed.checkpoint`'s `save` and `load`, a full state
dict or a `full_tensor()` of a sharded model, DeepSpeed's `save_checkpoint`, and Trainer's
`save_model` under FSDP or ZeRO-3.

A rank is known from `get_rank()`, the launchers' variables, `spawn`, the frameworks' attributes
such as `is_main_process`, and from being passed to torch as a rank or a GPU's index.

## Error

```text
Timed out
```

## Example

```python
from datetime import timedelta

import torch.distributed as dist

dist.init_process_group("gloo", timeout=timedelta(seconds=1))
if dist.get_rank() == 0:
    print("saving")
    dist.barrier()
```

## Use instead

```python
import torch.distributed as dist

dist.init_process_group("gloo")
if dist.get_rank() == 0:
    print("saving")
dist.barrier()
```

## Fix safety

There is no fix. Make the call on every rank, and keep only the printing or saving to one.

## Known misses

- Tests of a rank that comes from a setting, and that the program never passes to torch.
- Any such call in a program where the other ranks have an unpaired one of their own.
- `accelerator.save_state`, which is a collective only under some launch configurations, and
  Trainer's `save_model` when the launcher or a file chooses the sharding.
"""

from collections.abc import Iterator

from torchlint.knowledge.distributed import OUT_OF_STEP_ERRORS
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.out_of_step import lone_calls
from torchlint.rules.rule import rule

_NEEDS = {
    "collective": "needs every rank",
    "backward": "averages gradients over every rank",
    "buffers": "broadcasts the model's buffers to every rank",
}


@rule("TL604", "collective-on-some-ranks", __doc__, errors=OUT_OF_STEP_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for lone in lone_calls(context.journal):
        call = context.quote(lone.place)
        if lone.anchor is not lone.place:
            call += f" ({context.line(lone.place)})"
        if lone.anchor:
            who = "only rank 0 gets here" if lone.rank == 0 else "rank 0 does not get here"
            remedy = (
                "call the wrapper's `.module`"
                if lone.kind == "buffers"
                else "call it on every rank"
            )
        else:
            who = "the other ranks leave here" if lone.rank == 0 else "rank 0 alone leaves here"
            remedy = "take the same branch on every rank, for example by broadcasting the decision"
        yield Finding(
            lone.anchor.node if lone.anchor else lone.test,
            f"{call} {_NEEDS[lone.kind]}, but {who}, so with several ranks the job hangs or fails; "
            f"{remedy}",
            [
                (lone.test, "the ranks take different branches here"),
                (lone.place, "waits for all ranks"),
            ],
        )
