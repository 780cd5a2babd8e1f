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

`use_reentrant=False` is safe where the call is sure to fail as it stands, and unsafe otherwise.

## Known misses

- Captured arguments of `forward`, which may or may not have history.
"""

from collections.abc import Iterator

from torchlint.analysis.query import queries
from torchlint.knowledge.errors import FREED
from torchlint.rules.checkpointing.calls import (
    hidden_input_failure,
    leave_reentrant_mode,
    reentrant_segments,
)
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL205", "activation-captured-by-checkpoint", __doc__, fix="safe", errors=(FREED,))
def check(context: Context) -> Iterator[Finding]:
    for segment in reentrant_segments(context):
        # Those in containers are for TL201.
        passed = {
            tensor.history.node
            for given in segment.arguments.values()
            if not queries.tensor_of(given)
            for tensor in queries.tensors(given)
        }
        for guard, hidden in context.segments.hidden_inputs[segment]:
            if (
                hidden not in passed
                and hidden.place
                and (failure := hidden_input_failure(context, segment, guard, hidden))
            ):
                made = hidden.place.beside(segment.place)
                yield Finding(
                    segment.place.node,
                    f"the checkpointed function uses the result of {context.quote(made)} "
                    f"({context.line(made)}) without getting it as an argument, so {failure[0]}; "
                    "pass it to checkpoint, or pass use_reentrant=False",
                    [(made, "this activation has history")],
                    leave_reentrant_mode(context, segment, is_broken=failure[1]),
                )
