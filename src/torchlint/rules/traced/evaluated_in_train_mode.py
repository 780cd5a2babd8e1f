"""A model with dropout or batch norm is evaluated in train mode.

Only [`torchlint --run`](../tracing.md) reports this. Dropout makes the measurement noisy and worse,
and batch norm learns its statistics from the validation data.

The outermost module must be in train mode, and its result must be measured: by the total of one of
torch's losses, by `==` with another tensor, or by a total over its difference from or overlap with
one. A line whose results ever feed a graph is left alone, as in rollouts, momentum encoders,
pseudo-labels and GANs. So are results that are sampled from, or stacked as in Monte Carlo dropout.
An evaluation with grad on is reported the second time, if the module is trained in between.

A forward that only measures the training batch is reported too. If train mode is meant there, as
with the batch statistics of MAML, add `# noqa: TL804`.

## Example

```python
model = nn.Sequential(nn.Linear(4, 64), nn.Dropout(), nn.Linear(64, 3))
x, y = torch.randn(8, 4), torch.randint(3, (8,))
with torch.no_grad():
    losses = [F.cross_entropy(model(x), y) for _ in range(2)]
assert losses[0] == losses[1]
```

## Use instead

```python
model = nn.Sequential(nn.Linear(4, 64), nn.Dropout(), nn.Linear(64, 3))
x, y = torch.randn(8, 4), torch.randint(3, (8,))
model.eval()
with torch.no_grad():
    losses = [F.cross_entropy(model(x), y) for _ in range(2)]
assert losses[0] == losses[1]
```

## Fix safety

There is no fix.

## Known misses

- Metrics that are computed in NumPy.
- An evaluation with grad on, of a copy that is never trained.
- A validation that the run does not reach. The summary says so.
"""

from torchlint.rules.rule import Rule

RULE = Rule("TL804", "evaluation-in-train-mode", __doc__ or "")
