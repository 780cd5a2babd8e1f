"""The code uses a name that torch has deprecated and warns about.

The rule is quiet when the project's requirements, or failing those its README, name a torch from
before the deprecation. It is quiet about a name that the project patches, and about fallbacks: code
under a test of torch's version, under `hasattr(torch...)`, or in a `try` that expects the failure.
A name that has no fix gets one report in a file, with its other uses as related places.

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

A fix is offered only where it gives the same results. It adds the import that it needs. An import
that it leaves unused is removed only with `--unsafe-fixes`, since other code may take the name from
this file. The fix is unsafe unless a declared floor has the replacement, or every torch has it. It
is also unsafe when the project does more than call the old one, as `isinstance` or a mock does.

`torch.cuda.amp.autocast()` always sets float16, even when it is off, while
`torch.amp.autocast("cuda")` takes the dtype of an enclosing autocast, so the fix writes the dtype
out. The new class also follows an enclosing `cache_enabled=False`, which the fix lets it do.

## Known misses

- Methods, such as `x.cholesky()`, and deprecated arguments.
- TorchScript and torchvision's image decoders, which no function of theirs replaces.
- A function that a dict lists under its own name.
- Names that come through `getattr` or a star import from torch, and a function that a module of the
  project only imports and passes on.
"""

from collections.abc import Iterator

from torchlint.rules.api.old_names import findings
from torchlint.rules.api.targets import held_back_by_prose
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL502", "deprecated-api", __doc__, fix="safe", is_advice=True)
@held_back_by_prose
def check(context: Context) -> Iterator[Finding]:
    return findings(context, "deprecated")
