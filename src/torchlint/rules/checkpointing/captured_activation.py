"""A reentrant `checkpoint` reaches an activation through a closure, a `partial` or an attribute.

The segment's own backward walks that activation's graph. If another segment or the rest of the
model uses it too, the graph is walked twice.

## Error

```text
Trying to backward through the graph a second time
```

## Example

```python
memory = nn.Linear(4, 4)(torch.randn(2, 4)).tanh()
x = torch.randn(2, 4, requires_grad=True)
for _ in range(2):
    x = checkpoint(lambda h: h * memory, x, use_reentrant=True)
x.sum().backward()
```

## Use instead

```python
memory = nn.Linear(4, 4)(torch.randn(2, 4)).tanh()
x = torch.randn(2, 4, requires_grad=True)
for _ in range(2):
    x = checkpoint(torch.mul, x, memory, use_reentrant=True)
x.sum().backward()
```

## Fix safety

`use_reentrant=False` is safe only where the file itself trains through the call, is sure to fail
there, and no other file imports it. A caller that freezes what made the activation has working
code, which that mode can break.

## Known misses

- Captured arguments of `forward`, unless a caller in the project shows that they require grad.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.knowledge.errors import FREED
from torchlint.rules.checkpointing.modes import consequence, or_other_mode, reveal_hidden_inputs
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL205", "activation-captured-by-checkpoint", __doc__, fix="safe", errors=(FREED,))
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project(reentrant=True):
        for hidden in context.segments.harmful_inputs(segment):
            # Those in containers are for TL201.
            if hidden.container is None and hidden.node.place:
                made = hidden.node.place.beside(segment.place)
                yield Finding(
                    segment.place.node,
                    f"the checkpointed function uses the result of {context.quote(made)} "
                    f"({context.line(made)}) without getting it as an argument, so "
                    f"{consequence(hidden)}; {or_other_mode(segment, 'pass it as one')}",
                    [(made, "this activation requires grad")],
                    partial(reveal_hidden_inputs, context, segment),
                )
