"""A column `[N, 1]` is broadcast against a vector `[N]` on the way to a loss.

Only [`torchlint --run`](../tracing.md) reports this. The result is `[N, N]`, so each prediction is
compared with every target, and the model learns their mean.

The square must reach a backward through element-wise operations and a full reduction. It is meant
if it meets another matrix or a layer, or if both sides are views of one tensor. To say that you
want all pairs, make the column from a vector, as in `a[:, None] - b`. The mean of a plain sum of
the two has the right value, and is not reported.

## Example

```python
model = nn.Linear(4, 1)
errors = model(torch.randn(8, 4)) - torch.randn(8)
errors.abs().mean().backward()
assert errors.numel() == 8
```

## Use instead

```python
model = nn.Linear(4, 1)
errors = model(torch.randn(8, 4)).squeeze(1) - torch.randn(8)
errors.abs().mean().backward()
assert errors.numel() == 8
```

## Fix safety

There is no fix.

## Known misses

- A column that `unsqueeze` or `view` made by mistake, unless it reaches one of torch's own losses.
- A square that is first reduced along one axis.
"""

from torchlint.rules.rule import Rule

RULE = Rule("TL802", "column-against-vector", __doc__ or "")
