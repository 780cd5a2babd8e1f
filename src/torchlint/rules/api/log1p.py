"""`torch.log(1 + x)` loses a small `x` to rounding, which `torch.log1p(x)` does not.

Most such code never sees an `x` small enough to matter, so the rule is off by default.

## Example

```python
x = torch.tensor(1e-9)
assert torch.log(1 + x) > 0
```

## Use instead

```python
x = torch.tensor(1e-9)
assert torch.log1p(x) > 0
```

## Fix safety

Unsafe: the results change in their last digits.

## Known misses

- `(1 + x).log()`, `torch.log(1 - x)`, and a 1 that is not the last term to be added.
"""

from collections.abc import Iterator

from torchlint.ir import nodes
from torchlint.rules.api.formulas import is_one, only_argument, stable_call
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL509", "log-of-one-plus", __doc__, fix="unsafe", default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for reference, call in context.references.calls("torch.log"):
        total = only_argument(call)
        if type(total) is nodes.Binary and total.operator == "add":
            if is_one(total.left) or is_one(total.right):
                term = total.right if is_one(total.left) else total.left
                yield Finding(
                    call,
                    f"adding 1 rounds {context.quote(term)} away when it is small; "
                    "use `torch.log1p`",
                    fix=stable_call(context, reference, call, "log1p", term),
                )
