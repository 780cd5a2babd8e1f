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
from dataclasses import dataclass

from torchlint.analysis.model.distribution import Branch, WrapperCall
from torchlint.analysis.model.events import Event, Invocation, Journal
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Tensor
from torchlint.analysis.query import wrapped
from torchlint.analysis.query.unseen import is_unseen
from torchlint.ir import nodes
from torchlint.knowledge.distributed import OUT_OF_STEP_ERRORS
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.collectives import collectives, is_for_all_ranks, may_be_uneven
from torchlint.rules.distributed.ranks import RANKS, Ranks
from torchlint.rules.rule import rule

_NEEDS = {
    "collective": "needs every rank",
    "backward": "averages gradients over every rank",
    "buffers": "broadcasts the model's buffers to every rank",
}


@dataclass(frozen=True, slots=True)
class LoneCall:
    place: Place
    rank: int  # 0, or 1 for all the others
    kind: str  # "collective", "backward", or "buffers" for a forward that broadcasts them
    test: nodes.Node  # of the `if` that parts the ranks
    anchor: Place | None  # the call in it that leads there. None if some ranks leave in it.


class _Divergence:
    def __init__(self, journal: Journal, shared: list[Event]) -> None:
        self._journal, self._logic, self._ranks = journal, journal.logic, Ranks(journal)
        self._shared = shared
        self._lone = [
            {event: runs for event in shared if (runs := self._ranks.only_on(rank, event.guard))}
            for rank in RANKS
        ]

    def lone_calls(self) -> Iterator[LoneCall]:
        logic, seen = self._logic, set()
        for rank in RANKS:
            for event, runs in self._lone[rank].items():
                kind = self._kind(event, rank, runs)
                if not kind or not logic.is_usual(runs):
                    continue
                if not logic.can_happen(self._ranks.on(rank, event.guard), runs):
                    continue
                branch = self._diverging_branch(event, runs)
                if not branch or self._may_be_answered(event, rank, branch):
                    continue
                inside = next(p for p in event.place.stack() if p.frame is branch.place.frame)
                anchor = inside if event.time <= branch.end else None
                if (site := (anchor or branch.place).node) not in seen:
                    seen.add(site)
                    yield LoneCall(event.place, rank, kind, branch.test, anchor)

    def _kind(self, event: Event, rank: int, runs: Guard) -> str:
        if isinstance(event, Invocation):
            return "collective" if is_for_all_ranks(event) else ""
        if not isinstance(event, WrapperCall):
            return "backward"
        if event.wrapping.kind == "fsdp":
            return "collective"
        return "buffers" if self._broadcasts_in_vain(event, rank, runs) else ""

    def _broadcasts_in_vain(self, call: WrapperCall, rank: int, runs: Guard) -> bool:
        """If the other ranks' next move is a forward too, the two broadcasts happen to pair up."""
        wrapping = call.wrapping
        if not wrapping.broadcasts_buffers or not any(
            type(part) is Tensor and part.storage.role == "buffer"
            for part in wrapped.parts(wrapping.module)
        ):
            return False
        others = [
            event
            for event in self._shared
            if self._logic.overlap(runs, self._ranks.on(1 - rank, event.guard))
        ]
        own = [e for e in others if type(e) is WrapperCall and e.wrapping is wrapping]
        before = [event for event in own if event.time < call.time]
        if before and not before[-1].grad:
            return False  # a forward under no_grad turns the next broadcast off
        following = next((event for event in others if event.time > call.time), None)
        return type(following) is Invocation and self._logic.implies(
            runs, self._ranks.on(1 - rank, following.guard)
        )

    def _diverging_branch(self, event: Event, runs: Guard) -> Branch | None:
        """The last test of the rank, on the way to an event, that both ranks come to."""
        frames = {place.frame for place in event.place.stack()}
        for branch in reversed(self._journal.all(Branch)):
            if branch.time < event.time and branch.place.frame in frames:
                both = (self._ranks.on(each, branch.guard) for each in RANKS)
                if self._ranks.differs(branch.holds) and self._logic.all_of(runs, *both):
                    if event.time <= branch.end or self._ranks.differs(branch.after):
                        return branch
        return None

    def _may_be_answered(self, event: Event, rank: int, branch: Branch) -> bool:
        """Whether the other ranks have a call of their own, in any function, or may have one."""
        frames = {place.frame for place in event.place.stack()}
        functions = {place.function and place.function.node for place in event.place.stack()}
        for other in self._lone[1 - rank]:
            if isinstance(other, Invocation) != isinstance(event, Invocation):
                continue  # a training step is no answer to a barrier
            function = other.place.function
            is_pair_of_its_own = other.place.frame not in frames and any(
                own.place.frame is other.place.frame for own in self._lone[rank]
            )
            if not is_pair_of_its_own or (function and function.node in functions):
                return True
        if event.time > branch.end and not isinstance(event, Invocation):
            return False  # the others have left the loop
        return any(
            branch.time <= call.time <= branch.end
            and is_unseen(call)
            and self._ranks.only_on(1 - rank, call.guard)
            for call in self._journal.all(Invocation)
        )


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


def lone_calls(journal: Journal) -> Iterator[LoneCall]:
    shared: list[Event] = [*collectives(journal), *journal.all(WrapperCall)]
    if not shared:
        return
    if not may_be_uneven(journal):
        shared += {step.backward: None for step in wrapped.steps(journal) if step.calls}
    yield from _Divergence(journal, sorted(shared, key=lambda event: event.time)).lone_calls()
