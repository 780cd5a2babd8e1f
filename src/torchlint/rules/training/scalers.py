"""Gradient scalers, which are known by their `scale` or `update`, and the order of their calls."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Const, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import varies_with
from torchlint.analysis.query.queries import alternatives
from torchlint.analysis.query.timeline import Timeline
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.project.index.surroundings import Surroundings


def scaled_clips(
    timeline: Timeline, around: Surroundings
) -> Iterator[tuple[Invocation | None, Invocation, Invocation]]:
    """Each scaling, clip and step with no unscaling in between. The first may be out of sight."""
    logic = timeline.logic
    for clip in timeline.calls(*training.CLIPS):
        for step in timeline.firsts(timeline.possible_steps, clip):
            scaler = receiver(step)
            scaling = timeline.previous(timeline.calls_on(scaler, ".scale"), clip)
            if (
                not step.call.values()
                or not _may_scale(scaler)
                or timeline.next(timeline.calls(".unscale_", ".get_scale"), scaling, clip)
            ):
                continue
            if scaling is None:
                is_scaled = _is_scaled_by_callers(timeline, around, clip, step)
            else:
                is_scaled = (
                    timeline.next(timeline.backwards, scaling, clip) is not None
                    and not timeline.is_handed_over([scaler], scaling, clip)
                    and logic.can_happen(logic.both(clip.guard, step.guard), scaling.guard)
                )
            if is_scaled:
                yield scaling, clip, step


def _is_scaled_by_callers(
    timeline: Timeline, around: Surroundings, clip: Invocation, step: Invocation
) -> bool:
    """For a function that only makes the update: neither its file nor a caller's ever unscales."""
    scaler, entry = receiver(step), clip.place.stack()[0].node
    if (
        type(entry) is not nodes.Function
        or timeline.previous(timeline.backwards, clip)
        or not timeline.next(timeline.calls_on(scaler, ".update"), step)
        or timeline.is_handed_over([scaler], None, clip)
        or not timeline.logic.can_happen(clip.guard, step.guard)
    ):
        return False
    callers = {*around.files_with_attribute(entry.name, "call"), *around.users(entry.name)}
    scalers = set(around.files_with_attribute("scale", "call"))
    unscalers = around.files_with_attribute("unscale_", "call")
    return not scalers.isdisjoint(callers) and {around.path, *callers}.isdisjoint(unscalers)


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
                    iteration = timeline.repeating(earlier, call)
                    if not (iteration and varies_with(optimizer, iteration)):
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
