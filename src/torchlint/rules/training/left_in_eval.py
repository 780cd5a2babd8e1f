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

- Validation that runs only in some epochs.
- Loops that call `train()` on any other model.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import External, Instance, Unknown
from torchlint.analysis.query import queries
from torchlint.analysis.query.timeline import (
    identity,
    receiver,
)
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL409", "training-in-eval-mode", __doc__)
def check(context: Context) -> Iterator[Finding]:
    timeline, logic = context.timeline, context.logic
    switches = timeline.calls(".eval", ".train") if timeline.steps else []
    for switch in timeline.calls(".eval") if switches else ():
        model = receiver(switch)
        calls = [c for c in context.events(Invocation) if identity(c.callee) is identity(model)]
        before = timeline.previous(calls, switch)
        if not before or not _trains(context, before, switch):
            continue
        later = timeline.between(calls, switch, None)
        after = next((call for call in later if timeline.repeating(before, call)), None)
        own = [call for call in switches if identity(receiver(call)) is identity(model)]
        if not after or not _is_backpropagated(context, after):
            continue
        if timeline.previous(own, before) in timeline.calls(".eval"):
            continue
        anchor = switch.place.beside(after.place)
        if (
            anchor.is_checked
            and not timeline.between(timeline.calls(".train"), switch, after)
            and not timeline.is_handed_over([model], switch, after)
            and logic.must_happen(logic.both(before.guard, after.guard), switch.guard)
            and _mode_matters(context, before)
        ):
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} leaves the model in eval mode, so from then on "
                f"{context.line(after.place)} trains it without dropout and with frozen batch "
                "statistics; call train() before training goes on",
                [(switch.place, "switched here"), (after.place, "trained here")],
            )


def _trains(context: Context, forward: Invocation, switch: Invocation) -> bool:
    timeline = context.timeline
    return bool(
        forward.grad
        and timeline.between(timeline.backwards, forward, switch)
        and timeline.between(timeline.steps, forward, switch)
    )


def _is_backpropagated(context: Context, forward: Invocation) -> bool:
    """One loop may serve for training and for validation, with a backward only in the first."""
    timeline = context.timeline
    turn = timeline.turn(forward)
    backwards = timeline.within(timeline.backwards, turn) if turn else []
    return bool(forward.grad and timeline.between(backwards, forward, None))


def _mode_matters(context: Context, forward: Invocation) -> bool:
    """Whether the forward runs dropout, batch norm or a model that is out of sight."""
    for call in context.events(Invocation):
        callee = call.callee
        name = callee.layer if type(callee) is Instance else ""
        name = callee.name if type(callee) is External else name
        is_unseen = type(callee) is Unknown and queries.is_module(callee)
        if is_unseen or training.MODE_DEPENDENT.fullmatch(name):
            if forward.place in call.place.stack():
                return True
    return False
