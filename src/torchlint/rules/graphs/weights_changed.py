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
- Weights that the loss reaches only through a function that is out of sight, or through an unseen
  layer that is given a whole number or a text. Either may detach.
"""

from collections.abc import Iterator

from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.overwrites import network_name, weight_changes


@rule("TL103", "weights-changed-before-backward", __doc__, errors=(MODIFIED,))
def check(context: Context) -> Iterator[Finding]:
    for change in weight_changes(context.graph):
        found = change.overwrite
        backward = None if found.backward.kind == "assumed" else found.backward.place
        later = f"the backward on {context.line(backward)}" if backward else "backward()"
        network = "a network" if found.save.storage.owner else "a parameter"
        if name := network_name(context.graph, found):
            network = context.quote(name)
        yield Finding(
            change.place.node,
            f"{context.quote(change.place)} changes the weights of {network} after the forward "
            f"pass on {context.line(change.forward)} saved them, so {later} will raise; run that "
            "backward first, or run the forward pass again afterwards",
            [
                (change.forward, "this forward pass saves the weights"),
                (backward, "this backward needs them"),
                (found.write.place, "changed here"),
            ],
        )
