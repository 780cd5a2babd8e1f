"""Weights change between a forward pass and the backward that needs them.

A layer saves its weights to compute the gradient of its input. `optimizer.step()`, weight
clipping and `load_state_dict` all write to them in place. It is the usual bug of GANs and
actor-critic code, where one network is stepped while a loss that ran through it is still waiting.

## Error

```text
one of the variables needed for gradient computation has been modified by an inplace operation
```

## Example

```python
maker, judge = nn.Linear(2, 4), nn.Linear(4, 1)
judge_optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
fake = maker(torch.randn(8, 2))
maker_loss = -judge(fake).mean()
judge(fake.detach()).mean().backward()
judge_optimizer.step()
maker_loss.backward()
```

## Use instead

```python
maker, judge = nn.Linear(2, 4), nn.Linear(4, 1)
judge_optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
fake = maker(torch.randn(8, 2))
judge(fake.detach()).mean().backward()
judge_optimizer.step()
maker_loss = -judge(fake).mean()
maker_loss.backward()
```

## Fix safety

There is no fix. Moving both steps after both backward calls leaks the generator's gradients into
the discriminator, and detaching the critic's value leaves the actor without a gradient.

## Known misses

- Optimizers that are made out of sight, unless each network that they may own would be spoiled.
- Optimizers that own a slice of a module's parameters, or a selection by name.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Backward, Invocation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Bound, Builtin
from torchlint.analysis.query import queries
from torchlint.analysis.query.graph import Overwrite
from torchlint.ir import nodes
from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL103", "weights-changed-before-backward", __doc__, errors=(MODIFIED,))
def check(context: Context) -> Iterator[Finding]:
    logic = context.logic
    groups: dict[tuple[Place, Backward], list[tuple[Place, Overwrite]]] = defaultdict(list)
    for found in context.graph.overwrites:
        write, saver = found.write, found.save.node.place
        if not saver or write.tensor.storage.role != "parameter" or (write.grad and write.on_leaf):
            continue
        if saver.frame.constructor or _is_freed(context, found):
            continue  # TL102 and TL104 name the cause
        forward = saver.beside(write.place)
        if forward.is_checked or write.place.beside(saver, found.backward.place).is_checked:
            groups[write.place, found.backward].append((forward, found))

    for (place, backward), group in groups.items():
        failing = logic.any_of(logic.both(found.write.guard, found.condition) for _, found in group)
        is_assumed = backward.kind == "assumed"
        for forward, found in sorted(dict(group).items(), key=lambda pair: pair[0].time):
            anchor = place.beside(forward if is_assumed else backward.place).nearest_checked()
            where = logic.all_of(place.guard, forward.guard, backward.guard)
            if not anchor or not logic.must_happen(where, failing):
                continue
            later = (
                "backward()" if is_assumed else f"the backward on {context.line(backward.place)}"
            )
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} changes the weights of {_network(context, found)} "
                f"after the forward pass on {context.line(forward)} saved them, so {later} will "
                "raise; run that backward first, or run the forward pass again afterwards",
                [
                    (forward, "this forward pass saves the weights"),
                    (None if is_assumed else backward.place, "this backward needs them"),
                    (place, "changed here"),
                ],
            )


def _is_freed(context: Context, found: Overwrite) -> bool:
    return any(
        reuse.second is found.backward and found.save.node in context.graph.reach(reuse.first)
        for reuse in context.graph.reuses
    )


def _network(context: Context, found: Overwrite) -> str:
    """The outermost name that the checked file calls the weights' owner by."""
    owner, saver = found.save.storage.owner, found.save.node.place
    holders = list(queries.holders(owner)) if owner else []
    stack = saver.stack() if saver else []
    for call in context.events(Invocation):
        callee, node = call.callee, call.place.node
        if call.place in stack and type(node) is nodes.Call:
            if callee in holders:
                return context.quote(node.function)
            if (
                isinstance(callee, Bound | Builtin)
                and callee.receiver in holders
                and type(node.function) is nodes.Attribute
            ):
                return context.quote(node.function.value)
    return "a network" if owner else "a parameter"
