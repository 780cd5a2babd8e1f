"""The code uses a name that only torch's documentation calls deprecated.

These are `torch.norm`, `torch.svd`, `torch.ger` and the `Upsampling*2d` layers. They work and do
not warn, so the rule is off by default. They can surprise: `torch.norm` flattens a matrix.

## Example

```python
table = torch.ger(torch.arange(3), torch.arange(4))
```

## Use instead

```python
table = torch.outer(torch.arange(3), torch.arange(4))
```

## Fix safety

`torch.ger` becomes `torch.outer`, which is safe when a declared floor is torch 1.7 or newer. The
others have no fix.

## Known misses

- Methods, such as `x.norm()`.
"""

from collections.abc import Iterator

from torchlint.rules.api.old_names import findings
from torchlint.rules.api.targets import held_back_by_prose
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL503", "superseded-api", __doc__, fix="safe", default=False, is_advice=True)
@held_back_by_prose
def check(context: Context) -> Iterator[Finding]:
    return findings(context, "superseded")
