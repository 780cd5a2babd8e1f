"""Checkpointing is switched on by a method that this model does not have.

transformers' models have `gradient_checkpointing_enable()`, and diffusers' have
`enable_gradient_checkpointing()`. A plain module has neither. The call is usually behind an option,
so it raises only for the user who runs out of memory.

## Error

```text
object has no attribute 'gradient_checkpointing_enable'
```

## Example

```python
class Tower(nn.Module):
    def forward(self, x):
        return x.tanh()


Tower().gradient_checkpointing_enable()
```

## Use instead

```python
class Tower(nn.Module):
    def forward(self, x):
        return checkpoint(torch.tanh, x, use_reentrant=False)


Tower()(torch.randn(4, requires_grad=True)).sum().backward()
```

## Fix safety

There is no fix: a model may not support checkpointing at all.

## Known misses

- Models whose class, or one of whose bases, is out of sight and not one of those libraries'.
"""

from collections.abc import Iterator

from torchlint.knowledge.hugging_face import ENABLER
from torchlint.rules.checkpointing.hugging_face import missing_enablers
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERROR = rf"object has no attribute '({'|'.join(ENABLER.values())})'"


@rule("TL220", "checkpointing-method-missing", __doc__, errors=(_ERROR,))
def check(context: Context) -> Iterator[Finding]:
    for place, name, library in missing_enablers(context.journal):
        if not context.at(place).surroundings.files_with_attribute(name, "store", "own-store"):
            advice = "call torch's checkpoint in its forward"
            yield Finding(
                place.node,
                f"this {library + ' model' if library else 'module'} has no `{name}()`, so the "
                "call raises AttributeError; "
                f"{f'call `{ENABLER[library]}()`' if library else advice}",
            )
