"""The code reaches a public function through one of torch's internal modules.

That works until torch moves the module, so the rule is off by default.

## Example

```python
from torch.utils.data._utils.collate import default_collate

assert default_collate([1, 2]).shape == (2,)
```

## Use instead

```python
from torch.utils.data import default_collate

assert default_collate([1, 2]).shape == (2,)
```

## Fix safety

Both names are the same object, so the fix is safe when a declared floor has the public one.

## Known misses

- Internal names that have no public one.
"""

from collections.abc import Iterator

from torchlint.rules.api.old_names import findings
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL504", "private-api", __doc__, fix="safe", default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    return findings(context, "private")
