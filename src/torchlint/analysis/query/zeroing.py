"""Steps that apply gradients which nothing has zeroed since the step before."""

from collections.abc import Iterator
from itertools import pairwise

from torchlint.analysis.model.events import Backward, Event, Turn, Write
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import External, Optimizer, Value
from torchlint.analysis.query.queries import holders
from torchlint.analysis.query.timeline import Step, Timeline, identity, modules_of, receiver


def unzeroed_steps(timeline: Timeline) -> Iterator[tuple[Step, Backward, Place]]:
    """Each with a backward that adds to the old gradients, and its place as its loop sees it."""
    logic = timeline.logic
    fills = [w for w in timeline.journal.all(Write) if w.operation in ("zero_", "fill_")]
    for optimizer, steps in timeline.steps_by_optimizer.items():
        if type(optimizer) is not Optimizer:
            continue
        for first, second, turn in _successive(timeline, steps):
            backward = timeline.next(timeline.backwards, first, second)
            if not turn or not backward or timeline.next(fills, first, second):
                continue
            anchor = second.place.beside(turn.place)
            if (
                anchor.is_checked
                and not _may_be_zeroed(timeline, optimizer, first, second)
                and logic.can_happen(logic.both(first.guard, second.guard), backward.guard)
            ):
                yield second, backward, anchor
                break  # the loops around this one have the same fault


def _successive(timeline: Timeline, steps: list[Step]) -> Iterator[tuple[Event, Step, Turn | None]]:
    """Each step, with the event since which its gradients have added up."""
    for first, second in pairwise(steps):
        yield first, second, timeline.repeating(first, second)
    # A step in every n-th turn is met once, in the turn that stands for all later ones.
    turn = timeline.turn(steps[0])
    if len(steps) == 1 and turn and not timeline.zeroings and not timeline.gradient_stores:
        start = timeline.turns_of_loop(turn)[0]
        is_handed_over = timeline.is_handed_over([steps[0].optimizer], None, None)
        if (
            start is not turn
            and not is_handed_over
            and not timeline.next(timeline.unseen, steps[0])
        ):
            yield start, steps[0], turn


def _may_be_zeroed(timeline: Timeline, optimizer: Optimizer, first: Event, second: Step) -> bool:
    modules = modules_of(optimizer)
    zeroed = [receiver(call) for call in timeline.between(timeline.zeroings, first, second)]
    return bool(
        # Its own `step` may do it.
        not any(type(call.callee) is External for call in timeline.calls_at(optimizer.made))
        or not all(_is_apart(other, optimizer) for other in zeroed)
        or timeline.next(timeline.gradient_stores, first, second)
        or timeline.is_handed_over([optimizer], None, second)
        or timeline.is_handed_over([*modules, *(t for _, t in optimizer.parameters)], first, second)
    )


def _is_apart(other: Value, optimizer: Optimizer) -> bool:
    """Whether it is an optimizer of other networks."""
    ours, theirs = (
        {identity(holder) for module in modules_of(each) for holder in holders(module)}
        for each in (optimizer, other)
    )
    return bool(ours and theirs) and ours.isdisjoint(theirs)
