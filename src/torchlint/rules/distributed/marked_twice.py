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
- Checkpoints whose mode is a setting of unknown value, and a Trainer whose arguments come from the
  command line.
- A layer that is used twice through a list whose length is not known.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import Literal, NamedTuple

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Journal, Segment
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, Instance, Tensor, Unknown
from torchlint.analysis.query import queries, wrapped
from torchlint.analysis.query.switches import Switch, switches, trainer_settings, trainers
from torchlint.analysis.semantics.networks import is_stand_in
from torchlint.analysis.semantics.transformers import base_model
from torchlint.knowledge.distributed import OTHER_TRAINER_ENGINES
from torchlint.rules.checkpointing.modes import leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import runs_in_several_processes
from torchlint.rules.rule import rule

_SEARCH = "ddp_find_unused_parameters"
# A reentrant checkpoint runs a backward of its own, which ends in the parameters that it used.

_LIBRARY_REENTRANT_BEFORE = (5, 0)
_CAUSES = {
    "search": "find_unused_parameters=True ({}) cannot see into a reentrant checkpoint",
    "reuse": "a layer of a reentrant checkpoint is used again ({})",
    "two forwards": "a reentrant checkpoint runs in two forwards for one loss ({})",
}


@dataclass(frozen=True, slots=True)
class SearchedCheckpoint:
    switch: Switch
    search: Place  # the wrap, or the making of a Trainer
    is_implied: bool  # by a default of Trainer, which counts only in a job of several processes


def searched_checkpoints(journal: Journal) -> Iterator[SearchedCheckpoint]:
    parts = cache(lambda whole: {part for part in wrapped.parts(whole) if type(part) is Unknown})
    for switch in (switch for switch in switches(journal) if switch.is_reentrant):
        for wrapping in journal.all(Wrapping):
            if wrapping.finds_unused and wrapping.static_graph is False:
                if switch.model in parts(wrapping.module) and journal.logic.can_happen(
                    wrapping.guard, switch.guard
                ):
                    yield SearchedCheckpoint(switch, wrapping.place, False)
        for event in trainers(journal):
            model = event.call.get(0, "model")
            if (
                model
                and switch.model in parts(model)
                and journal.logic.can_happen(event.guard, switch.guard)
            ):
                settings = trainer_settings(event)
                if settings is None or not OTHER_TRAINER_ENGINES.isdisjoint(settings):
                    continue
                search = settings.get(_SEARCH)
                # By default, Trainer turns the search off for a bare model that checkpoints.
                is_implied = search is None and base_model(model) is not None
                if is_implied or (type(search) is Const and search.value):
                    yield SearchedCheckpoint(switch, event.place, is_implied)


@dataclass(frozen=True, slots=True)
class MarkedTwice:
    segment: Segment
    cause: Literal["search", "reuse", "two forwards"]
    other: Place  # the wrap for a search for unused parameters, and otherwise the other use
    wrapped_at: Place


class _Use(NamedTuple):
    place: Place
    runs: Guard
    time: int
    segment: Segment | None


def marked_twice(journal: Journal) -> Iterator[MarkedTwice]:
    logic = journal.logic
    for step in wrapped.steps(journal):
        wrapping = step.wrapping
        if wrapping.kind != "ddp" or wrapping.static_graph is not False or not step.calls:
            continue
        context = logic.both(wrapping.guard, step.backward.guard)
        for parameter, uses in _uses(journal, step).items():
            for use in uses if wrapping.finds_unused else ():
                if use.segment and logic.can_happen(context, use.runs):
                    yield MarkedTwice(use.segment, "search", wrapping.place, wrapping.place)
            is_real = type(parameter.storage.owner) is Instance and not is_stand_in(parameter)
            for first, second in combinations(uses, 2) if is_real else ():
                segment = first.segment or second.segment
                if segment and logic.can_happen(context, logic.both(first.runs, second.runs)):
                    other = second.place if segment is first.segment else first.place
                    if not any(c.holds(first.time) and c.holds(second.time) for c in step.calls):
                        yield MarkedTwice(segment, "two forwards", other, wrapping.place)
                    elif _is_one_layer(parameter, first.place.beside(second.place)):
                        yield MarkedTwice(segment, "reuse", other, wrapping.place)


def _uses(journal: Journal, step: wrapped.WrappedBackward) -> dict[Tensor, list[_Use]]:
    """For each parameter, a use in each reentrant checkpoint, and one outside them all."""
    segments = [
        segment
        for segment in reversed(journal.all(Segment))
        if segment.reentrant and segment.input_needs_grad
        if not _is_dormant(journal, segment, step.wrapping.place)
        if any(node in step.reach for node in segment.output_nodes)
    ]
    leaves = wrapped.leaves(step.wrapping.module) if segments else {}
    found: defaultdict[Tensor, dict[Segment | None, _Use]] = defaultdict(dict)
    for node, runs in step.reach.items():
        for edge, leaf in node.parents:
            if leaf in leaves and node.place:
                segment = next((s for s in segments if s.holds(node.time)), None)
                needed = segment.input_needs_grad if segment else runs
                use = _Use(node.place, journal.logic.all_of(runs, edge, needed), node.time, segment)
                found[leaves[leaf]].setdefault(segment, use)
    return {parameter: list(uses.values()) for parameter, uses in found.items()}


def _is_dormant(journal: Journal, segment: Segment, wrap: Place) -> bool:
    """Whether another file checkpoints only under a setting, which this program may never use."""
    place = segment.place
    is_own = place.module is wrap.module
    return not is_own and not journal.logic.must_happen(place.frame.guard, segment.guard)


def _is_one_layer(parameter: Tensor, fork: Place) -> bool:
    """Whether a parameter is one layer's. In a list of unknown length, one stands for several."""
    for parent in queries.with_parents(parameter.storage.owner or parameter):
        if parent is fork.receiver:
            break
        if type(parent) is Instance and parent.children and not parent.children.exact:
            return False
    return True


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
        if anchor := (checkpoint if is_own else found.wrapped_at).nearest_in_project():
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
        anchor = found.switch.place.nearest_in_project()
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
