"""A tensor that requires grad becomes a NumPy array while grad is on.

The rule covers `.numpy()`, NumPy's common functions, as in `np.mean(losses)`, assignments to a row
or a slice of an array, scikit-learn's metrics and pyplot's plots. `model.eval()` does not turn grad
off.

## Error

```text
Can't call numpy() on Tensor that requires grad
```

## Example

```python
scores = nn.Linear(4, 2)(torch.ones(2, 4))
scores.numpy()
```

## Use instead

```python
scores = nn.Linear(4, 2)(torch.ones(2, 4))
scores.detach().numpy()
```

## Fix safety

Adding `.detach()` is safe where the value is a tensor for every caller. There is no fix where NumPy
gets a list.

## Known misses

- Functions that nothing in the project calls, unless they run a backward. Their caller may turn
  grad off.
- An item or an attribute of what an unseen model returns, such as `outputs.logits`.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.query import conversions
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.to_numpy import call_first

_ERROR = r"numpy\(\) on (Tensor|Variable) that requires grad"


@rule("TL108", "graph-to-numpy", __doc__, fix="safe", errors=(_ERROR,))
def check(context: Context) -> Iterator[Finding]:
    faulty = list(conversions.of_tracked(context.journal))
    for event in faulty:
        yield Finding(
            event.place.node,
            f"{context.quote(event.place)} gets a tensor that requires grad, so it "
            f"{context.raises(event, event.place)}; call .detach() first, or compute it under "
            "torch.no_grad()",
            [(event.node.place if event.node else None, "computed with grad on")],
            partial(call_first, context, event.place, faulty, "detach", safe=True),
            runs=event.guard,
        )
