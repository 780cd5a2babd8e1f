"""`checkpoint` calls a function with arguments that its signature refuses.

The checkpointed branch seldom runs in tests, so it is forgotten when the layer gains or loses a
parameter. It then raises TypeError as soon as checkpointing is turned on.

## Error

```text
missing 1 required positional argument
```

## Example

```python
def tile(x, grid):
    return x.view(*grid)


x = torch.randn(6, requires_grad=True)
checkpoint(tile, x, use_reentrant=False).sum().backward()
```

## Use instead

```python
def tile(x, grid):
    return x.view(*grid)


x = torch.randn(6, requires_grad=True)
checkpoint(tile, x, (2, 3), use_reentrant=False).sum().backward()
```

## Fix safety

There is no fix: only the author knows which value is meant.

## Known misses

- Functions that are decorated or out of sight, and layers whose class differs from run to run.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Segment
from torchlint.analysis.model.places import Place
from torchlint.ir import nodes
from torchlint.rules.checkpointing.refused_calls import refusals
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (
    r"missing \d+ required (positional|keyword-only) argument",
    r"takes .*\d+ positional arguments? but \d+ (was|were) given",
)


@rule("TL219", "checkpointed-call-refused", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.own_events(Segment):
        if segment.reentrant and segment.arguments.keywords:
            continue  # it refuses every keyword itself, which is TL203
        for refusal in refusals(context.journal, segment):
            function = refusal.function.node
            yield Finding(
                _author(segment.place).node,
                f"`{function.name}` ({context.line(function)}) {refusal.reason}, so this "
                "checkpointed call raises TypeError; pass what its signature asks for",
                [(function, "the signature"), (segment.place, "checkpointed here")],
            )


def _author(call: Place) -> Place:
    """The call that spells the arguments out, where wrappers only hand their `*args` on."""
    while (caller := call.frame.called_at) and type(caller.node) is nodes.Call:
        spread = [
            given.value for given in getattr(call.node, "arguments", ()) if given.keyword == "*"
        ]
        own = {each.name for each in getattr(call.code, "parameters", ()) if each.kind == "*"}
        if not caller.in_project or own.isdisjoint(nodes.names_in(*spread)):
            break
        call = caller
    return call
