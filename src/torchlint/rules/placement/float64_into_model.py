"""A float64 tensor, usually from NumPy, reaches a layer or a matrix product of a float32 model.

NumPy's floats are float64, and `torch.from_numpy` and `torch.tensor` keep that. Arithmetic promotes
its other operand, but linear layers, convolutions and matrix products refuse mixed dtypes.
A DataLoader keeps the dtypes of its dataset too. The rule is silent if some program casts the model
to float64, and a report is
[held back](../configuration.md#findings-that-are-held-back) if the project sets the default dtype.

## Error

```text
must have the same dtype
```

## Example

```python
import numpy as np

batch = torch.from_numpy(np.zeros((2, 4)))
nn.Linear(4, 2)(batch)
```

## Use instead

```python
import numpy as np

batch = torch.from_numpy(np.zeros((2, 4))).float()
nn.Linear(4, 2)(batch)
```

## Fix safety

Unsafe: `.float()` also rounds the values that other code reads, and copies the array.

## Known misses

- Arrays that are loaded, computed or sliced, whose dtype the source does not show.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.values import Unknown
from torchlint.fixes.editor import codemods, make_fix
from torchlint.knowledge.errors import MIXED_DTYPES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import programs
from torchlint.rules.placement.dtypes import DtypeMismatch, is_reached, mismatches
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.rule import rule


@rule(
    "TL705",
    "float64-into-model",
    __doc__,
    fix="unsafe",
    errors=(MIXED_DTYPES,),
    records=programs.casts,
)
def check(context: Context) -> Iterator[Finding]:
    for mismatch in doubles(context.journal):
        made, use = mismatch.made, mismatch.mixture.place
        if made.in_project:
            is_array = type(made.result) is Unknown and made.result.origin.startswith("numpy.")
            cast = ("astype", '"float32"') if is_array else ("float",)
            edit = context.edit.expression(made.node, codemods.call_method(*cast))
            written = f".{cast[0]}({''.join(cast[1:])})"
            yield Finding(
                made.node,
                f"{context.quote(made)} is float64, so {quote_use(context, mismatch.mixture)} "
                f"({context.line(use)}) will raise with float32 weights; convert it with {written}",
                [(use, "needs the model's dtype")],
                make_fix(f"add `{written}`", edit, safe=False),
                programs.under_default_dtype(context),
                unless=programs.done_to(programs.CASTS_TO_DOUBLE, use),
            )


def doubles(journal: Journal) -> Iterator[DtypeMismatch]:
    for mismatch in mismatches(journal, ("float64",)):
        if mismatch.cast is None or mismatch.cast.dtype not in ("float64", ""):
            if is_reached(journal, mismatch):
                yield mismatch
