"""A float32 tensor reaches a layer or a matrix product of a model in half precision.

`model.half()` casts parameters and buffers. A tensor that is made without a dtype, or cast to
float32 and not back, stays float32, and so does whatever it is added to. That is no error until a
linear layer, a convolution or a matrix product gets it. Under autocast, those cast it themselves.

The rule applies if a program casts this model to float16 or bfloat16, or loads it with a dtype.

## Error

```text
must have the same dtype
```

## Example

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.linspace(0, 1, 4, device=x.device))


Ramp(4, 4).bfloat16()(torch.ones(2, 4).bfloat16())
```

## Use instead

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.linspace(0, 1, 4, device=x.device).to(x.dtype))


Ramp(4, 4).bfloat16()(torch.ones(2, 4).bfloat16())
```

## Fix safety

There is no fix. Where to round is a choice about precision.

## Known misses

- Layers that are out of sight or were built with a dtype of their own.
- Functions that test a dtype.
- Files in which a Hugging Face model keeps some layers in float32.
"""

from collections.abc import Iterator

from torchlint.knowledge.errors import MIXED_DTYPES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import dtypes, programs
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.rule import rule


@rule("TL706", "float32-in-half-model", __doc__, errors=(MIXED_DTYPES,), records=programs.casts)
def check(context: Context) -> Iterator[Finding]:
    for mismatch in dtypes.singles(context.journal):
        made, use, cast = mismatch.made, mismatch.mixture.place, mismatch.cast
        if made.in_project and not dtypes.keeps_layers_single(made.module.ir):
            is_default = cast and mismatch.mixture.fixed.dtypes[0] == "default"
            is_half = cast or dtypes.is_loaded_with_dtype(context.journal)
            yield Finding(
                made.node,
                f"{context.quote(made)} is float32 whatever the model's dtype is, so "
                f"{quote_use(context, mismatch.mixture)} ({context.line(use)}) will raise in half "
                "precision; cast it to the model's dtype before that",
                [(use, "needs the model's dtype"), (cast.place if cast else None, "cast here")],
                hold=programs.under_default_dtype(context) if is_default else None,
                needs=() if is_half else programs.done_to(programs.CASTS_TO_HALF, use),
            )
