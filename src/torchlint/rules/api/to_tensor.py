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

- The class under another module's name, or through a star import.
"""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import is_fallback
from torchlint.analysis.query.references import Reference
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.rules.api.rewrites import replace
from torchlint.rules.api.targets import torchvision_has
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL508", "deprecated-to-tensor", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    if torchvision_has(context, (0, 16), with_torch=(2, 1)) is False:
        return
    for reference in context.references.to(["torchvision.transforms.v2.ToTensor"]):
        if not is_fallback(context.references, reference):
            yield Finding(
                reference.node,
                "`v2.ToTensor` is deprecated, so it warns and may be removed; use `v2.ToImage()` "
                "and then `v2.ToDtype(torch.float32, scale=True)`",
                fix=make_fix("use `ToImage` and `ToDtype`", _edit(context, reference), safe=False),
            )


def _edit(context: Context, reference: Reference) -> Edit | None:
    call, node = reference.call, reference.node
    dtype = context.references.spelling("torch.float32", reference)
    if not call or call.arguments or not dtype or type(node) is not nodes.Attribute:
        return None
    v2 = context.text(node.value)
    code = f"{v2}.Compose([{v2}.ToImage(), {v2}.ToDtype({dtype}, scale=True)])"
    return replace(context, call.start, call.end, code)
