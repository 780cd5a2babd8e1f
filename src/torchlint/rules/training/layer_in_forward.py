"""`forward` makes a layer with weights, uses it and drops it.

The layer gets new random weights on every call. No optimizer sees them and no checkpoint has them.

A report is [held back](../configuration.md#findings-that-are-held-back) if `forward` gets there
only under a condition, and no program is seen to meet it.

## Example

```python
class Head(nn.Module):
    def forward(self, x):
        return nn.Linear(4, 2)(x)


head, x = Head(), torch.ones(4)
assert torch.equal(head(x), head(x))
```

## Use instead

```python
class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    def forward(self, x):
        return self.linear(x)


head, x = Head(), torch.ones(4)
assert torch.equal(head(x), head(x))
```

## Fix safety

There is no fix: the layer's sizes often depend on the input.

## Known misses

- Layers that `forward` stores on the module, or whose weights it reads or sets.
- Normalization layers, whose initial weights change nothing.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query.callees import calls_of_any, library_name, receiver
from torchlint.analysis.query.queries import contents, has_parameters, with_parents
from torchlint.analysis.query.timeline import Timeline
from torchlint.core.diagnostics import Hold
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_NOT_CHOSEN = Hold("layers made in `forward`", "no program is seen to choose that branch", "code")


def calls_of_temporary_layers(timeline: Timeline) -> Iterator[tuple[Invocation, Instance]]:
    """The calls of torch's layers whose weights are new, and stay as they were drawn."""
    calls = calls_of_any(timeline.journal, Instance)
    found = [(c, c.callee) for c in calls if type(c.callee) is Instance and _is_temporary(c.callee)]
    if not found:
        return
    # Any of these may give a layer weights, as is done for a fixed filter.
    read = {load.owner for load in timeline.journal.all(Load)}
    touched = {receiver(c) for c in timeline.calls(".load_state_dict", ".parameters", ".apply")}
    for call in timeline.journal.all(Invocation):
        if library_name(call) != "torch.nn.Sequential":
            touched.update(call.call.values())
    for call, layer in found:
        if not layer.stores and layer not in read and touched.isdisjoint(with_parents(layer)):
            yield call, layer


def _is_temporary(layer: Instance) -> bool:
    made, forward = layer.made, layer.made.frame.forward
    if layer.cls or layer.children or not forward or not made.in_project or made.in_constructor:
        return False
    around = list(with_parents(layer))
    if not has_parameters(layer) or any(type(h) is not Instance or h.cls for h in around):
        return False
    attributes = forward.receiver.attributes.values() if type(forward.receiver) is Instance else ()
    return not any(part in around for value in attributes for part in contents(value))


@rule("TL414", "layer-created-in-forward", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for call, layer in calls_of_temporary_layers(context.timeline):
        if "Norm" not in layer.layer:
            yield Finding(
                layer.made.node,
                f"{context.quote(layer.made)} gets new random weights on every call of "
                "forward, so it is never trained or saved; make it in __init__",
                [(call.place, "used here")],
                hold=None if context.journal.logic.is_shipped(call.guard) else _NOT_CHOSEN,
            )
