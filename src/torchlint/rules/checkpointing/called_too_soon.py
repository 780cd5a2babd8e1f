"""`checkpoint` gets the result of a call instead of the function to call.

## Error

```text
'Tensor' object is not callable
```

## Example

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
checkpoint(layer(x), use_reentrant=False).sum().backward()
```

## Use instead

```python
layer, x = nn.Linear(4, 4), torch.randn(2, 4)
checkpoint(layer, x, use_reentrant=False).sum().backward()
```

## Fix safety

The fix moves the positional arguments out of the inner call. It is unsafe, because the call has
never run under a checkpoint: if no argument requires grad, the layer silently stops training.

## Known misses

- Calls whose result is not known to be a tensor.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import Tensor
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule(
    "TL214",
    "checkpoint-of-a-result",
    __doc__,
    fix="unsafe",
    errors=(r"'Tensor' object is not callable",),
)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.own_events(Segment):
        if type(segment.function) is Tensor:
            yield Finding(
                segment.place.node,
                "checkpoint gets a tensor where it expects a function, so it will raise "
                "TypeError; write checkpoint(layer, x), not checkpoint(layer(x))",
                fix=partial(_defer, context, segment),
            )


def _defer(context: Context, segment: Segment) -> Fix | None:
    outer = segment.place.node
    inner = (
        outer.arguments[0].value
        if type(outer) is nodes.Call and len(segment.call.positional) == 1 and outer.arguments
        else None
    )
    if (
        type(outer) is not nodes.Call
        or type(inner) is not nodes.Call
        or inner.start != outer.arguments[0].start
    ):
        return None
    if any(given.keyword not in ("", "*") for given in inner.arguments) or "#" in context.text(
        inner
    ):
        return None
    parts = ", ".join(map(context.text, [inner.function, *inner.arguments]))
    edit = Edit(inner.start, inner.end, parts)
    return make_fix("pass the function and its arguments", edit, safe=False)
