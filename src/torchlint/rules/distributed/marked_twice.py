"""A reentrant checkpoint makes DistributedDataParallel mark a parameter as ready twice.

Each reentrant checkpoint runs a backward of its own, and the wrapper allows one gradient for each
parameter in a step. So it fails when a checkpointed layer is used again, when two forwards feed one
loss, and with `find_unused_parameters=True`, which cannot see into the checkpoint. Leaving out
`use_reentrant` means True. `static_graph=True` avoids the error too.

transformers' models checkpoint in this mode before release 5. Its Trainer searches for unused
parameters in a model that peft has wrapped, which is reported in a program that uses several
processes.

## Error

```text
Expected to mark a variable ready only once
```

## Example

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.head = nn.Linear(4, 4)

    def forward(self, x):
        return checkpoint(self.head, self.body(x), use_reentrant=True)


model = DistributedDataParallel(Net(), find_unused_parameters=True)
model(torch.randn(2, 4)).sum().backward()
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.head = nn.Linear(4, 4)

    def forward(self, x):
        return checkpoint(self.head, self.body(x), use_reentrant=False)


model = DistributedDataParallel(Net(), find_unused_parameters=True)
model(torch.randn(2, 4)).sum().backward()
```

## Fix safety

Unsafe: the program may work in one process today, and the other mode refuses some functions that
this one accepts.

## Known misses

- A checkpoint in another file that a setting of unknown value turns on.
- Checkpoints whose mode is a setting, and a Trainer whose arguments come from the command line.
- A layer that is used twice through a list whose length is not known.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.query.library_checkpoints import searched_checkpoints
from torchlint.analysis.query.marked_twice import marked_twice
from torchlint.project.replicas import runs_in_several_processes
from torchlint.rules.checkpointing.modes import leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_LIBRARY_REENTRANT_BEFORE = (5, 0)
_CAUSES = {
    "search": "find_unused_parameters=True ({}) cannot see into a reentrant checkpoint",
    "reuse": "a layer of a reentrant checkpoint is used again ({})",
    "two forwards": "a reentrant checkpoint runs in two forwards for one loss ({})",
}


@rule(
    "TL602",
    "marked-ready-twice",
    __doc__,
    fix="unsafe",
    errors=(r"Expected to mark a variable ready only once", r"has been marked as ready twice"),
)
def check(context: Context) -> Iterator[Finding]:
    yield from _own_checkpoints(context)
    yield from _library_checkpoints(context)


def _own_checkpoints(context: Context) -> Iterator[Finding]:
    for found in marked_twice(context.journal):
        checkpoint = found.segment.place
        # A model's own file may serve other programs, which the report would not concern.
        is_own = checkpoint.module is found.wrapped_at.module
        if anchor := (checkpoint if is_own else found.wrapped_at).nearest_checked():
            where = "here" if is_own else f"in {context.line(checkpoint)}"
            yield Finding(
                anchor.node,
                f"{_CAUSES[found.cause].format(context.line(found.other))}, so "
                "DistributedDataParallel will mark its parameters as ready twice and backward() "
                f"will raise; pass use_reentrant=False {where}",
                [
                    (checkpoint, "checkpointed here"),
                    (found.wrapped_at, "wrapped here"),
                    (found.other, "used again"),
                ],
                partial(leave_reentrant_mode, context, found.segment) if is_own else None,
            )


def _library_checkpoints(context: Context) -> Iterator[Finding]:
    is_old = context.environment.releases("transformers").declared_before(_LIBRARY_REENTRANT_BEFORE)
    for found in searched_checkpoints(context.journal):
        anchor = found.switch.place.nearest_checked()
        if not anchor or (found.switch.is_default and not is_old):
            continue
        if not found.is_implied or runs_in_several_processes(context.surroundings):
            yield Finding(
                anchor.node,
                f"the search for unused parameters ({context.line(found.search)}) cannot see into "
                "this model's reentrant checkpoints, so backward() will raise on several GPUs; "
                'pass gradient_checkpointing_kwargs={"use_reentrant": False}',
                [(found.search, "searches for unused parameters")],
            )
