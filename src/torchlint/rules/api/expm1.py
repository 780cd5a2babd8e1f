"""`torch.exp(x) - 1` loses a small `x` to rounding, which `torch.expm1(x)` does not.

So does `1 - torch.exp(x)`. Most such code never sees an `x` small enough to matter, so the rule is
off by default.

## Example

```python
x = torch.tensor(1e-9)
assert torch.exp(x) - 1 > 0
```

## Use instead

```python
x = torch.tensor(1e-9)
assert torch.expm1(x) > 0
```

## Fix safety

Unsafe: the results change in their last digits.

## Known misses

- `x.exp() - 1`, and other terms between the exponential and the 1.
"""

from collections.abc import Iterator

from torchlint.ir import nodes
from torchlint.rules.api.formulas import is_one, only_argument, stable_call
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL510", "exp-minus-one", __doc__, fix="unsafe", default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for reference, call in context.references.calls("torch.exp"):
        difference, exponent = reference.path[-3], only_argument(call)
        if exponent and type(difference) is nodes.Binary and difference.operator == "sub":
            if is_one(difference.left) or is_one(difference.right):
                function = "expm1" if difference.left is call else "-expm1"
                yield Finding(
                    difference,
                    f"this difference cancels to nothing when {context.quote(exponent)} is "
                    "small; use `torch.expm1`",
                    fix=stable_call(context, reference, difference, function, exponent),
                )
