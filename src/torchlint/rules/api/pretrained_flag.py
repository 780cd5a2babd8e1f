"""A torchvision model is built with `pretrained` or `pretrained_backbone`.

torchvision 0.13 replaced them with `weights` and `weights_backbone`, and warns about each use. The
rule is quiet when the project supports an older torchvision, or a torch before 1.12.

## Example

```python
import warnings

from torchvision import models

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = models.resnet18(pretrained=False)
assert not caught
```

## Use instead

```python
import warnings

from torchvision import models

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    model = models.resnet18(weights=None)
assert not caught
```

## Fix safety

For `pretrained=True` the fix names the weights that the flag loads today, such as
`"IMAGENET1K_V1"`, which are often not `"DEFAULT"`. It is safe when the project declares torchvision
0.13 or torch 1.12, or newer, and the call has no `**kwargs`. There is none where other arguments
choose the weights, as for quantized models.

## Known misses

- Builders that are looked up, as in `models.__dict__[name]`, or loaded by `torch.hub`.
- A flag that is passed by position and is not a literal.
"""

from collections.abc import Iterator

from torchlint.rules.api.targets import held_back_by_prose
from torchlint.rules.api.vision import pretrained_flags
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL507", "pretrained-flag", __doc__, fix="safe", is_advice=True)
@held_back_by_prose
def check(context: Context) -> Iterator[Finding]:
    return pretrained_flags(context)
