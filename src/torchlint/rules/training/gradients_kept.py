"""`zero_grad(set_to_none=False)` fills the gradients with zeros instead of freeing them.

They take memory during the next forward pass, and cost a write and an addition each step. The rule
is off by default, because CUDA graphs and code that reads `.grad` need the tensors to stay.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).mean().backward()
optimizer.zero_grad(set_to_none=False)
assert model.weight.grad is None
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).mean().backward()
optimizer.zero_grad(set_to_none=True)
assert model.weight.grad is None
```

## Fix safety

Unsafe: an optimizer skips a parameter without a gradient, but applies momentum and weight decay
to one whose gradient is zero.

## Known misses

- A bare `zero_grad()` on a torch before 2.0, where keeping the tensors is the default.
"""

from collections.abc import Iterator

from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL419", "zero-grad-keeps-tensors", __doc__, fix="unsafe", default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    for event in context.timeline.zeroings:
        node = event.place.node
        if event.place.in_project and type(node) is nodes.Call:
            given = node.keyword("set_to_none")
            if given and type(given.value) is nodes.Literal and given.value.value is False:
                edit = context.edit.expression(node, codemods.set_keyword("set_to_none", "True"))
                yield Finding(
                    node,
                    f"{context.quote(node)} keeps the gradient tensors, so they take memory "
                    "during the next forward pass; pass set_to_none=True",
                    fix=make_fix("pass set_to_none=True", edit, safe=False),
                )
