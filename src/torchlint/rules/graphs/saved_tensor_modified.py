"""An in-place operation changes a tensor that backward needs.

Most operations save an input or their result for backward. Whether `out += x` is a bug depends on
what made `out` and on what has used it: it is fine after BatchNorm and fatal after ReLU. Views,
aliases and `detach()` all share one version counter, so a write through any of them counts.

The rule covers augmented assignment, item assignment, `op_()` methods and functions, `out=` and
`inplace=True`. When a helper or a layer does the write, the report is on the call.

A write in a loop of a method such as `sample`, which gives no loss and which nothing is seen to
train, is [held back](../configuration.md#findings-that-are-held-back).

## Error

```text
one of the variables needed for gradient computation has been modified by an inplace operation
```

## Example

```python
layer = nn.Linear(4, 4)
y = torch.sigmoid(layer(torch.randn(2, 4)))
y += 1
y.sum().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
y = torch.sigmoid(layer(torch.randn(2, 4)))
y = y + 1
y.sum().backward()
```

## Fix safety

The fix is the out-of-place form if no other name would miss the write, and if the result keeps its
dtype and strides in float32, in half precision and under autocast. `half += single` stays float16
while `half + single` is float32, so a mask, a parameter or the result of a layer that is out of
sight may change it. A write to an argument also needs every caller to be in the same file. Dropout
returns its input in eval mode, and so may a layer that the project replaces, so the names on both
sides of one count.

Otherwise the fix is a `.clone()` that keeps the saved tensor apart from the written one, and the
message gives the out-of-place form too. Where neither can be shown to keep the meaning, the
out-of-place form is offered as an unsafe fix.

## Known misses

- Operations on `forward`'s own arguments, unless a caller in the project shows that they require
  grad.
- Layers of a package that is not installed, or whose class comes from a configuration that the
  project does not ship.
- Functions that only a non-default setting selects, and updates of an optional cache.
- Code that a flag of `forward` selects by default, if a script trains with the other value.
- A subclass of one of the project's models that the project exports, unless it is seen to train it.
- Writes through `.data`, which hide the error and give wrong gradients.
"""

from collections.abc import Iterator

from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.overwritten import overwritten_saves, uses_for_inference


@rule(
    "TL101",
    "saved-tensor-modified",
    __doc__,
    fix="safe",
    errors=(MODIFIED,),
    records=uses_for_inference,
)
def check(context: Context) -> Iterator[Finding]:
    # The arguments of a checkpoint are for TL208.
    return overwritten_saves(context, lambda save: save.node.operation != "checkpoint")
