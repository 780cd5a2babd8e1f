"""Parameters get gradients, but no optimizer steps them.

Only [`torchlint --run`](../tracing.md) reports this. Target networks, perceptual losses and linear
probes are left out of an optimizer on purpose, so the values must stay unchanged over two steps,
and there must be a sign of an accident:

- The parameter replaced one that an optimizer holds.
- It was unfrozen after the optimizer was made.
- It is a plain tensor on a trained module. In a plain list or dict it is [TL303](TL303.md).
- An optimizer has stepped twice without any gradient. It holds a parameter of the same shape, or
  no other optimizer has had a gradient either.
- Its optimizer has zeroed its gradient three times, and no optimizer has ever stepped.

## Example

```python
model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 100))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model[1] = nn.Linear(8, 2)
first = model[1].weight.detach().clone()
for batch in torch.randn(3, 5, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
assert not torch.equal(first, model[1].weight)
```

## Use instead

```python
model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 100))
model[1] = nn.Linear(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
first = model[1].weight.detach().clone()
for batch in torch.randn(3, 5, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
assert not torch.equal(first, model[1].weight)
```

## Fix safety

There is no fix.

## Known misses

- A network that is simply left out of the optimizer's list, which looks like a linear probe.
- One of several optimizers that never steps, since its turn may come later.
"""

from torchlint.rules.rule import Rule

RULE = Rule("TL801", "parameters-never-stepped", __doc__ or "")
