"""The code uses `ToTensor` from torchvision's `transforms.v2`, which is deprecated.

It warns whenever it is built. The `ToTensor` of `torchvision.transforms` is not deprecated. The
rule is quiet when the project supports a torchvision before 0.16, which lacks `ToImage`.

## Example

```python
import warnings

from torchvision.transforms import v2

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    transform = v2.ToTensor()
assert not caught
```

## Use instead

```python
import warnings

from torchvision.transforms import v2

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
assert not caught
```

## Fix safety

Unsafe: the values agree only up to rounding, the result is a `tv_tensors.Image`, and integer inputs
other than `uint8` are now scaled too. There is a fix only if the file imports `torch` and `v2`.

## Known misses

- The class through a star import from torchvision itself.
"""

from collections.abc import Iterator

from torchlint.rules.api.targets import held_back_by_prose
from torchlint.rules.api.vision import to_tensor_uses
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL508", "deprecated-to-tensor", __doc__, fix="unsafe", is_advice=True)
@held_back_by_prose
def check(context: Context) -> Iterator[Finding]:
    return to_tensor_uses(context)
