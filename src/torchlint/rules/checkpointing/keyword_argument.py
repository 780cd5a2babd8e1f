"""A reentrant `checkpoint` gets a keyword that only the non-reentrant one accepts.

That is any keyword for the checkpointed function, and `debug=` and `context_fn=`. Leaving
`use_reentrant` out means reentrant.

## Error

```text
Unexpected keyword arguments
```

## Example

```python
x = torch.randn(2, 4, requires_grad=True)
checkpoint(torch.softmax, x, dim=-1, use_reentrant=True).sum().backward()
```

## Use instead

```python
x = torch.randn(2, 4, requires_grad=True)
checkpoint(torch.softmax, x, dim=-1, use_reentrant=False).sum().backward()
```

## Fix safety

`use_reentrant=False` is safe when the keyword is written in the call, which then always raises. It
is unsafe for `**kwargs`, which may be empty in other calls. Moving the keywords into a lambda or a
`partial` is no cure: an activation among them brings TL205.

## Known misses

- `**kwargs` whose contents no caller in the file shows.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import Const
from torchlint.ir import nodes
from torchlint.rules.checkpointing.calls import leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"Unexpected keyword arguments", r"only supported when use_reentrant=False")


@rule("TL203", "keyword-in-reentrant-checkpoint", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.own_events(Segment):
        node, given = segment.place.node, segment.call.keywords
        rejected = [name for name in segment.arguments.keywords if name != "**"]
        rejected += ["context_fn"] * ("context_fn" in given)
        rejected += ["debug"] * (type(debug := given.get("debug")) is Const and bool(debug.value))
        if segment.reentrant and rejected and type(node) is nodes.Call:
            yield Finding(
                node,
                f"a reentrant checkpoint does not accept `{rejected[0]}=`, so this call will "
                "raise ValueError; pass use_reentrant=False, or pass the value by position",
                fix=leave_reentrant_mode(
                    context, segment, is_broken=any(map(node.keyword, rejected))
                ),
            )
