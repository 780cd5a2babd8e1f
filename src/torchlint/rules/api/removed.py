"""The code uses a name that torch or torchvision has removed.

It raises on every release since. The rule is quiet when the requirements rule all of those out, or
`target-torch` is too old for the replacement. It is also quiet about a name that the project
patches, and about fallbacks: code under a test of torch's version, under `hasattr(torch...)`, or in
a `try` that expects the failure.

## Error

```text
was deprecated since version 1.9 and is now removed
```

## Example

```python
assert torch.matrix_rank(torch.eye(3)) == 3
```

## Use instead

```python
assert torch.linalg.matrix_rank(torch.eye(3)) == 3
```

## Fix safety

Offered only where the replacement takes the same arguments and gives the same result, and safe
unless the project's requirements allow a torch that lacks the replacement, or an import has to go.
`solve`, `lstsq`, `eig`, `symeig` and the Fourier transforms do not, so the message says what
differs.

## Known misses

- Methods, such as `x.symeig()`.
- Names that come through `getattr`, or a star import from the library itself.
"""

from collections.abc import Iterator

from torchlint.rules.api.old_names import findings
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (
    r"was deprecated since version 1\.9 and is now removed",
    r"module .torch. has no attribute .(i?rfft|ifft|_six)\b",
    r".module. object is not callable",
    r"No module named .torch\._six",
    r"No module named .torchvision\.(transforms\.functional_|models\.|datapoints)",
    r"module .torchvision\.[\w.]+. has no attribute|cannot import name .\w+. from .torchvision",
    r"cannot import name .(container_abcs|int_classes|zero_gradients)\b",
)


@rule("TL501", "removed-api", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    return findings(context, "removed")
