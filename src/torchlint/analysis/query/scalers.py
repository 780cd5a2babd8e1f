"""Gradient scalers, which are known by their `scale`, and the order of their calls."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.timeline import Timeline, receiver


def scaled_clips(
    timeline: Timeline, clips: list[Invocation]
) -> Iterator[tuple[Invocation, Invocation, Invocation]]:
    """Each scaling, clip and step of a scaler that has not unscaled the gradients in between."""
    logic = timeline.logic
    for clip in clips:
        for step in timeline.firsts(timeline.possible_steps, clip):
            scaler = receiver(step)
            scaling = timeline.previous(timeline.calls_on(scaler, ".scale"), clip)
            if (
                scaling
                and step.call.values()
                and _may_scale(scaler)
                and timeline.next(timeline.backwards, scaling, clip)
                and not timeline.next(timeline.calls(".unscale_", ".get_scale"), scaling, clip)
                and not timeline.is_handed_over([scaler], scaling, clip)
                and logic.can_happen(logic.both(clip.guard, step.guard), scaling.guard)
            ):
                yield scaling, clip, step


def repeats_without_update(timeline: Timeline) -> Iterator[tuple[Invocation, Invocation]]:
    """Two calls of `step`, or of `unscale_`, for one optimizer with no `update` between them."""
    for name in (".unscale_", ".step"):
        latest: dict[tuple[Value, Value], Invocation] = {}
        for call in timeline.calls(name):
            scaler, given = receiver(call), call.call.get(0, "optimizer")
            if not given or not _may_scale(scaler) or not timeline.calls_on(scaler, ".scale"):
                continue
            for optimizer in alternatives(given):
                earlier, latest[scaler, optimizer] = latest.get((scaler, optimizer)), call
                if earlier and _is_stale(timeline, scaler, earlier, call):
                    yield earlier, call


def _is_stale(timeline: Timeline, scaler: Value, earlier: Invocation, call: Invocation) -> bool:
    logic, updates = timeline.logic, timeline.calls_on(scaler, ".update")
    return (
        logic.can_happen(call.guard, earlier.guard)
        and timeline.next(timeline.backwards, earlier, call) is not None
        and not timeline.next(updates, earlier, call)
        and not timeline.is_handed_over([scaler], earlier, call)
    )


def _may_scale(scaler: Value) -> bool:
    """One whose class is the project's is followed instead."""
    if type(scaler) is not Unknown:
        return False
    enabled = scaler.call and scaler.call.keywords.get("enabled")
    return type(enabled) is not Const or bool(enabled.value)
