"""The code uses a name that torch has deprecated and warns about.

The rule is quiet when the target is older than the deprecation, and about fallbacks: code under a
test of torch's version, under `hasattr(torch...)`, or in a `try` that expects the failure.

## Example

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    nn.init.xavier_uniform(torch.empty(4, 4))
assert not caught
```

## Use instead

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    nn.init.xavier_uniform_(torch.empty(4, 4))
assert not caught
```

## Fix safety

A fix is offered only where it gives the same results. It adds the import that it needs, and removes
one that it leaves unused. An import stays in an `__init__.py`, and where another file of the
project may take it with `from ... import`. The fix is unsafe when no target is known and the
replacement is newer than torch 1.11, and when the file passes the old class around, as to
`isinstance`.

`torch.cuda.amp.autocast()` always means float16, while `torch.amp.autocast("cuda")` takes the dtype
of an enclosing autocast, so the fix writes the dtype out. The new class also follows an enclosing
`cache_enabled=False`, which the fix lets it do.

## Known misses

- Methods, such as `x.cholesky()`, and deprecated arguments.
- A function that a dict lists under its own name.
- Names that come through a star import, `getattr` or another module of the project.
"""

from collections.abc import Iterator

from torchlint.rules.api.old_names import findings
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL502", "deprecated-api", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    return findings(context, "deprecated", "was deprecated{}, so it warns and may be removed")
