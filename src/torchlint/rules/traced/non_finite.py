"""An operation makes a NaN or an infinity, which spoils a weight or raises.

Only [`torchlint --run`](../tracing.md) reports this. It names the first operation, in the forward
or in the backward, from which the value came. For `0 * -inf` that is the product, and the infinity
is a related place. A value that does no harm is not reported, such as the `-inf` of an attention
mask or an overflow in a step that a GradScaler skips. A loss that is NaN in three steps running is
reported even if its gradients are finite.

The check reads every result, which makes a GPU wait. `--ignore TL803` turns that off.

## Example

```python
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
y = model(torch.randn(64, 4))
torch.where(y > 1, y.sqrt(), y).mean().backward()
optimizer.step()
assert model.weight.isfinite().all()
```

## Use instead

```python
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
y = model(torch.randn(64, 4))
torch.where(y > 1, y.clamp(min=1).sqrt(), y).mean().backward()
optimizer.step()
assert model.weight.isfinite().all()
```

## Fix safety

There is no fix.

## Known misses

- Tensor subclasses such as DTensor, and devices other than the CPU and CUDA.
- A NaN in every step under a GradScaler, which then skips them all.
- A value from a compiled region or another rank is traced back only to where it comes into sight.
"""

from torchlint.rules.rule import Rule

RULE = Rule("TL803", "first-non-finite-value", __doc__ or "")
