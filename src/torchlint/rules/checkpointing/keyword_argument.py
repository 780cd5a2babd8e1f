"""A reentrant `checkpoint` gets a keyword that only the non-reentrant one accepts.

That is any keyword for the checkpointed function, and `debug=` and `context_fn=`. Leaving
`use_reentrant` out means reentrant. Before torch 1.13, both modes refuse keywords for the function.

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
is unsafe for `**kwargs`, which may be empty in other calls, and where a variable or a patch may put
another function in the place of torch's. Moving the keywords into a lambda or a `partial` is no
cure: an activation among them brings TL205.

## Known misses

- `**kwargs` whose contents no caller in the project shows.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.values import Const
from torchlint.ir import nodes
from torchlint.rules.checkpointing.modes import is_literal, leave_reentrant_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"Unexpected keyword arguments", r"only supported when use_reentrant=False")
_KEYWORDS_SINCE = (1, 13)


@rule("TL203", "keyword-in-reentrant-checkpoint", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.own_events(Segment):
        if segment.is_hand_written:
            continue
        node, options = segment.place.node, segment.call.keywords
        passed_on = [name for name in segment.arguments.keywords if name != "**"]
        rejected = passed_on + ["context_fn"] * ("context_fn" in options)
        rejected += ["debug"] * (type(debug := options.get("debug")) is Const and bool(debug.value))
        if segment.reentrant and rejected and type(node) is nodes.Call:
            advice = "pass the value by position" if passed_on else "leave it out"
            if context.environment.releases().may_be_from(_KEYWORDS_SINCE):
                advice = f"pass use_reentrant=False, or {advice}"
            # A variable for one of checkpoint's own options may hold the default in other calls.
            is_broken = any(map(node.keyword, passed_on)) or (
                "debug" in rejected and is_literal(node.keyword("debug"))
            )
            yield Finding(
                node,
                f"a reentrant checkpoint does not accept `{rejected[0]}=`, so this call will "
                f"raise ValueError; {advice}",
                fix=partial(
                    leave_reentrant_mode,
                    context,
                    segment,
                    is_broken=is_broken,
                    needs=_KEYWORDS_SINCE,
                ),
            )
