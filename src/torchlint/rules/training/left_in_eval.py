"""A model is put in eval mode for validation and goes on training that way.

`eval()` lasts until `train()` is called. From the second epoch on, dropout is off and batch norm
uses frozen statistics.

## Example

```python
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
modes = []
for epoch in range(2):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).mean().backward()
    optimizer.step()
    modes.append(model.training)
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(8, 4)).mean())
assert all(modes)
```

## Use instead

```python
model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
modes = []
for epoch in range(2):
    model.train()
    optimizer.zero_grad()
    model(torch.randn(8, 4)).mean().backward()
    optimizer.step()
    modes.append(model.training)
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(8, 4)).mean())
assert all(modes)
```

## Fix safety

There is no fix: `train()` would also switch any part that is meant to stay in eval mode.

## Known misses

- Validation that runs only in some iterations, unless a remainder such as `step % 100` picks them.
- Loops that call `train()` on another model, if either of the two is made out of sight.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Event, Invocation
from torchlint.analysis.model.values import Const, External, Instance, Unknown, Value
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of
from torchlint.analysis.query.queries import alternatives, is_module
from torchlint.analysis.query.statements import ancestors, is_periodic
from torchlint.analysis.query.timeline import Timeline
from torchlint.analysis.query.wrapped import known_parts
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL409", "training-in-eval-mode", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    for switch in timeline.calls(".eval") if timeline.steps else ():
        after = _after_each_iteration(context, switch) or _after_every_nth(context, switch)
        if not after or not (anchor := anchor_of(switch.place, after.place)):
            continue
        # A later call may have been summarised, so the first one is asked too.
        first = timeline.next(timeline.calls_of(after.callee), None, after)
        if any(depends_on_mode(timeline, call) for call in (after, first) if call):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} leaves the model in eval mode, so from then on "
                f"{context.line(after.place)} trains it without dropout and with frozen batch "
                "statistics; call train() before training goes on",
                [(switch.place, "switched here"), (after.place, "trained here")],
            )


def _after_each_iteration(context: Context, switch: Invocation) -> Invocation | None:
    """The forward that trains in eval mode, if the switch is in every iteration of its loop."""
    timeline, model = context.timeline, receiver(switch)
    earlier = timeline.each_between(timeline.calls_of(model), None, switch, latest_first=True)
    before = next((call for call in earlier if call.grad), None)
    if not before or not _trains(context, before, switch) or _is_in_eval(context, model, before):
        return None
    after = _next_time(context, before, switch)
    if (
        after
        and _is_backpropagated(context, after)
        and not timeline.next(_switches_back(timeline, model), switch, after)
        and not timeline.is_handed_over([model], switch, after)
        and (
            context.runs.must_happen(switch, given=[before, after])
            or _is_repeated(context, switch, after)
        )
    ):
        return after
    return None


def _is_repeated(context: Context, switch: Invocation, after: Invocation) -> bool:
    """Whether the next iteration switches too, as it does under a setting."""
    timeline, runs = context.timeline, context.runs
    later = timeline.each_between(timeline.calls_on(receiver(switch), ".eval"), after, None)
    again = next((call for call in later if timeline.repeating(switch, call)), None)
    return bool(again and runs.must_happen(again, given=[switch, after]))


def _switches_back(timeline: Timeline, model: Value) -> list[Invocation]:
    """The calls of `train` that may reach a model. The project's own methods are looked into."""
    inside = timeline.journal.derived(known_parts)

    def is_apart(other: Value) -> bool:
        is_known = type(model) is Instance and type(other) is Instance
        return is_known and model not in inside(other) and other not in inside(model)

    calls = timeline.calls(".train")
    return [call for call in calls if not call.place.is_followed and not is_apart(receiver(call))]


def _after_every_nth(context: Context, switch: Invocation) -> Invocation | None:
    """The same for a periodic switch. An iteration stands for the next one too."""
    timeline, model = context.timeline, receiver(switch)
    for iteration in reversed(timeline.iterations(switch)):
        end = Event(iteration.place, iteration.guard, iteration.end)
        calls = timeline.within(timeline.calls_of(model), iteration)
        trained = (c for c in calls if _is_backpropagated(context, c) and _trains(context, c, end))
        forward = next(trained, None)
        if forward is None:
            continue
        site = switch.place.beside(iteration.place)
        branches = [node for node in ancestors(site) if type(node) is nodes.If]
        is_left_in_eval = (
            is_periodic(site, since=iteration.place)
            and not any(isinstance(node.body[-1], nodes.Jump | nodes.Return) for node in branches)
            and not timeline.within(_switches_back(timeline, model), iteration)
            and not _is_in_eval(context, model, timeline.iterations_of_loop(iteration)[0])
            and not timeline.is_handed_over([model], switch, end)
            and not timeline.is_handed_over([model], iteration, forward)
            and context.runs.can_happen(given=[switch, forward])
            and not context.runs.implies(forward, switch)  # as an adversarial attack does
        )
        return forward if is_left_in_eval else None
    return None


def _trains(context: Context, forward: Invocation, until: Event) -> bool:
    timeline = context.timeline
    return bool(
        forward.grad
        and timeline.next(timeline.backwards, forward, until)
        and timeline.next(timeline.steps, forward, until)
    )


def _is_in_eval(context: Context, model: Value, start: Event) -> bool:
    """Whether the model trains in eval mode from the start, which is a choice."""
    timeline = context.timeline
    switch = timeline.previous(timeline.calls_on(model, ".eval"), start)
    return bool(switch and not timeline.next(timeline.calls_on(model, ".train"), switch, start))


def _next_time(context: Context, forward: Invocation, switch: Invocation) -> Invocation | None:
    """The same call in a later iteration of a loop around the switch."""
    timeline = context.timeline
    for iteration in reversed(timeline.iterations(switch)):
        for later in timeline.between(timeline.iterations_of_loop(iteration), switch, None):
            calls = timeline.within(timeline.calls_of(forward.callee), later)
            for call in timeline.each_between(calls, switch, None):
                if timeline.repeating(forward, call):
                    return call
    return None


def _is_backpropagated(context: Context, forward: Invocation) -> bool:
    """One loop may serve for training and for validation, with a backward only in the first."""
    timeline = context.timeline
    iteration = timeline.iteration(forward)
    backwards = timeline.within(timeline.backwards, iteration) if iteration else []
    return bool(forward.grad and timeline.next(backwards, forward, None))


def depends_on_mode(timeline: Timeline, forward: Invocation) -> bool:
    """Whether a module's call runs dropout, batch norm or a model that is out of sight."""
    return any(_follows_mode(call) for call in timeline.calls_under(forward))


def _follows_mode(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is Instance:
        name, settings = callee.layer, callee.arguments
    elif type(callee) is External:
        name, settings = callee.name, call.call.keywords
    else:
        return type(callee) is Unknown and is_module(callee)
    if switch := training.MODE_SWITCHES.get(name):
        return switch in settings and _may_be_set(settings[switch])
    is_idle = "p" in settings and not _may_be_set(settings["p"])
    return bool(training.MODE_DEPENDENT.fullmatch(name)) and not is_idle


def _may_be_set(value: Value) -> bool:
    return any(type(option) is not Const or option.value for option in alternatives(value))
