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
from dataclasses import dataclass
from functools import lru_cache

from torchlint.analysis.model.distribution import Branch, WrapperCall
from torchlint.analysis.model.events import Backward, Invocation, Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import behind, walk
from torchlint.analysis.query import callees, queries, wrapped
from torchlint.analysis.query.chronology import Chronology
from torchlint.analysis.query.statements import ancestors, exits
from torchlint.ir import nodes
from torchlint.ir.bindings import bindings
from torchlint.ir.nodes import last_name
from torchlint.knowledge.distributed import NUMBER_TESTS, OUT_OF_STEP_ERRORS, UNFINISHED_REDUCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.collectives import collectives, may_be_uneven
from torchlint.rules.rule import rule

# What gives much the same number as its operand.
_CONVERSIONS = frozenset(
    {"item", "detach", "cpu", "float", "int", "bool", "mean", "sum", "abs", "any", "all"}
)
_DEEPEST = 4


@dataclass(frozen=True, slots=True)
class SkippedStep:
    node: nodes.Node  # a test, or the `continue` of a handler
    backward: Place
    is_after_error: bool


def skipped_steps(journal: Journal) -> Iterator[SkippedStep]:
    steps = [step for step in wrapped.steps(journal) if step.calls]
    backwards = [*dict.fromkeys(step.backward for step in steps), *_after_no_sync(journal)]
    if not backwards or may_be_uneven(journal):
        return
    shared = list(collectives(journal))
    timeline = Chronology(journal)
    for branch in journal.all(Branch) if steps else ():
        skipped = _skipped_by(timeline, branch, backwards)
        if skipped and (call := _tested_forward(journal, branch)):
            if not any(call.end < event.time < branch.time for event in shared):
                yield SkippedStep(branch.test, skipped.place, False)
    for backward in backwards:
        iteration = timeline.iteration(backward)
        if iteration and not any(
            iteration.time < event.time < iteration.end
            and not journal.logic.overlap(event.guard, backward.guard)
            for event in shared
        ):
            for place in backward.place.stack():
                if place.in_project and place.frame is iteration.place.frame:
                    if jump := _continue_after_error(iteration.place.node, place):
                        yield SkippedStep(jump, backward.place, True)


def _after_no_sync(journal: Journal) -> Iterator[Backward]:
    """The backwards through a model that is out of sight, but has a wrapper's `no_sync`."""
    pauses = callees.calls(journal, ".no_sync")
    wrappers = {callees.receiver(c) for c in pauses if not (callees.function(c) or c.call.values())}
    calls = journal.all(Invocation) if wrappers else []
    forwards = {call.place for call in calls if call.callee in wrappers}
    for backward in journal.all(Backward) if forwards else ():
        if backward.kind == "backward":
            if any(node.place in forwards for node in behind(backward.roots)):
                yield backward


def _skipped_by(timeline: Chronology, branch: Branch, backwards: list[Backward]) -> Backward | None:
    """A backward that one arm goes on to, while the other neither has its own nor ends the job."""
    logic, iteration = timeline.logic, timeline.iteration(branch)
    if not iteration or not _measured_by(branch.test, branch.place.code):
        return None
    later = [b for b in backwards if b.time > branch.time and logic.overlap(b.guard, branch.guard)]
    if not later:
        return None
    leaving = exits(branch.place.node)
    if "raise" in leaving or ("return" in leaving and iteration.place.frame is branch.place.frame):
        return None
    this_iteration = [backward for backward in later if backward.time < iteration.end] or later[:1]
    runs = logic.both(branch.guard, logic.any_of(backward.guard for backward in this_iteration))
    is_one_sided = logic.implies(runs, branch.holds) or not logic.overlap(runs, branch.holds)
    return later[0] if is_one_sided else None


def _tested_forward(journal: Journal, branch: Branch) -> WrapperCall | None:
    """The wrapper's forward whose result an `if` looks at."""
    place = branch.place
    values = map(place.frame.scope.variables.get, _measured_by(branch.test, place.code))
    made = (tensor.history.node for value in values if value for tensor in queries.tensors(value))
    reach = walk(journal.logic, [(branch.guard, node) for node in made if node])
    sites = {call.place.node for call in wrapped.calls_through(journal.all(WrapperCall), reach)}
    earlier = (call for call in reversed(journal.all(WrapperCall)) if call.end < branch.time)
    return next((call for call in earlier if call.place.node in sites), None)


@lru_cache(maxsize=256)
def _measured_by(test: nodes.Node, body: nodes.Node) -> list[str]:
    return list(_measured(test, body))


def _measured(
    test: nodes.Node, body: nodes.Node, is_number: bool = False, depth: int = 0
) -> Iterator[str]:
    """The variables whose numbers decide a test, as in `isnan(x)` and `x.item() > 1`."""
    parts: list[nodes.Node] = []
    match test:
        case nodes.Name(name=name):
            if is_number:
                yield name
            values = (each.value for each in bindings(body) if each.name == name)
            parts = [value for value in values if value and value.end < test.start][-1:]
            depth += 1
        case nodes.Boolean() | nodes.Unary():
            parts = nodes.children(test)
        case nodes.Compare(operator="lt" | "le" | "gt" | "ge" | "eq" | "ne"):
            parts, is_number = nodes.children(test), True
        case nodes.Call(function=function) if last_name(function) in NUMBER_TESTS | _CONVERSIONS:
            parts = [given.value for given in test.arguments] or nodes.children(function)
            is_number |= last_name(function) in NUMBER_TESTS
    for part in parts if depth < _DEEPEST else ():
        yield from _measured(part, body, is_number, depth)


def _continue_after_error(loop: nodes.Node, call: Place) -> nodes.Node | None:
    for node in reversed(ancestors(call)):
        if type(node) is nodes.Try and loop.holds(node) and node.handlers:
            is_tried = call.node.start < node.handlers[0].start
            for jump in nodes.find(nodes.Jump, *node.handlers) if is_tried else ():
                if jump.kind == "continue":
                    return jump
    return None


@rule("TL605", "rank-skips-backward", __doc__, errors=(*OUT_OF_STEP_ERRORS, UNFINISHED_REDUCTION))
def check(context: Context) -> Iterator[Finding]:
    for step in skipped_steps(context.journal):
        cause = (
            "an error can come on one rank alone"
            if step.is_after_error
            else f"{context.quote(step.node)} depends on each rank's own batch"
        )
        yield Finding(
            step.node,
            f"{cause}, so the job hangs or fails if only some ranks skip the backward "
            f"({context.line(step.backward)}); all_reduce the decision, so that all skip together",
            [(step.backward, "waits for all ranks")],
        )
