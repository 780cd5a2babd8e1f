"""A module calls functional dropout without passing `training`, or makes a Dropout in `forward`.

`F.dropout` knows nothing of the module that calls it and drops by default, so predictions stay
random after `eval()`. The alpha dropouts have the opposite default, and never drop. A layer that
`forward` makes is in train mode, whatever the module's is. To keep dropout on at inference on
purpose, write `training=True`.

## Example

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5)


x = torch.ones(100)
assert torch.equal(Head().eval()(x), x)
```

## Use instead

```python
class Head(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=self.training)


x = torch.ones(100)
assert torch.equal(Head().eval()(x), x)
```

## Fix safety

Unsafe: `training=self.training` changes what the model computes, which is the point.

## Known misses

- Calls under a condition that is false by default, and probabilities that come from a caller out of
  sight.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Invocation, Load
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, External, Instance, Unknown, Value
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.queries import with_parents
from torchlint.analysis.query.timeline import Timeline
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL410", "dropout-ignores-mode", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    yield from _functional(context)
    for event in filter(_calls_new_layer, callees.calls_of_any(context.journal, Instance)):
        if type(layer := event.callee) is Instance and runs_in_both_modes(context.timeline, event):
            yield Finding(
                layer.made.node,
                f"{context.quote(layer.made)} is made on every call of forward, so eval() never "
                "reaches it and it always drops; make it in __init__",
            )


def _calls_new_layer(call: Invocation) -> bool:
    """Whether a call is of a Dropout that its own function has made, and done nothing else to."""
    layer = call.callee
    if type(layer) is not Instance or not training.DROPOUT_LAYER.fullmatch(layer.layer):
        return False
    rate = layer.arguments.get("p")
    return (
        call.place.in_project
        and layer.made.shares_call_with(call.place)
        and not (layer.cls or layer.stores or queries.parent_of(layer))
        and not (layer.network and layer.network.mode)
        and (type(rate) is not Const or bool(rate.value))
    )


def _functional(context: Context) -> Iterator[Finding]:
    dropouts = context.timeline.calls(*training.DROPOUTS)
    attributes = {load.value for load in context.events(Load)} if dropouts else set()
    for event in dropouts:
        call = event.call
        is_told = call.get(2, "training") or call.more_keywords or call.unplaced
        if is_told or not event.place.in_project:
            continue
        if _is_fixed(call.get(1, "p"), attributes) and runs_in_both_modes(context.timeline, event):
            assert type(event.callee) is External
            drops = training.DROPOUTS[event.callee.name]
            harm = "it also drops after eval()" if drops else "it never drops anything"
            yield Finding(
                event.place.node,
                f"{context.quote(event.place)} is not told the module's mode, so {harm}; pass "
                "training=self.training",
                fix=partial(_pass_mode, context, event.place),
            )


def _is_fixed(probability: Value | None, attributes: set[Value]) -> bool:
    """A probability that is computed or passed in may be 0 in eval mode."""
    if probability is None or type(probability) is Const:
        return probability is None or bool(probability.value)
    return type(probability) is Unknown and not attributes.isdisjoint(
        queries.with_parents(probability)
    )


def _pass_mode(context: Context, place: Place) -> Fix | None:
    function, module = place.function, place.receiver
    if not function or not function.node.parameters or not module or not queries.is_module(module):
        return None
    mode = f"{function.node.parameters[0].name}.training"
    edit = context.edit.expression(place.node, codemods.set_keyword("training", mode))
    return make_fix(f"pass training={mode}", edit, safe=False)


def runs_in_both_modes(timeline: Timeline, call: Invocation) -> bool:
    """Whether the forward around a call makes it whatever the module's mode is."""
    logic, forward = timeline.logic, call.place.frame.forward
    if not forward or not forward.receiver:
        return False
    # Where a caller has set the mode, a test of it does not show in the guard.
    if any(
        isinstance(parent, Instance | Unknown) and parent.network and parent.network.mode
        for parent in with_parents(forward.receiver)
    ) or logic.implies(call.guard, timeline.journal.training):
        return False
    if not forward.called_at or type(forward.called_at.node) is not nodes.Function:
        return False  # a caller's constant arguments leave none either
    has_switch = any(
        type(value) is Unknown and value.default_is_given
        for value in forward.scope.variables.values()
    )
    return logic.implies(forward.guard, call.guard) or (
        not has_switch and logic.must_happen(forward.guard, call.guard)
    )
