"""A checkpoint with `preserve_rng_state=False` contains dropout.

The recomputation draws another mask than the forward pass did. torch raises nothing, and the
gradients are wrong.

## Example

```python
x = torch.ones(100, requires_grad=True)
y = checkpoint(nn.Dropout(0.5), x, use_reentrant=False, preserve_rng_state=False)
y.sum().backward()
assert torch.equal(x.grad, y)
```

## Use instead

```python
x = torch.ones(100, requires_grad=True)
y = checkpoint(nn.Dropout(0.5), x, use_reentrant=False)
y.sum().backward()
assert torch.equal(x.grad, y)
```

## Fix safety

`preserve_rng_state=True` is safe. It costs a copy of the generator's state for each call.

## Known misses

- Dropout inside torch's attention and recurrent layers, and other random operations.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Const
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.checkpointing.calls import segments
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL217", "dropout-without-random-state", __doc__, fix="safe")
def check(context: Context) -> Iterator[Finding]:
    for segment in segments(context):
        node, preserves = segment.place.node, segment.call.keywords.get("preserve_rng_state")
        for effect in segment.effects if type(preserves) is Const and not preserves.value else ():
            if effect.kind == "dropout" and context.logic.can_happen(segment.guard, effect.guard):
                given = node.keyword("preserve_rng_state") if type(node) is nodes.Call else None
                edit = (
                    context.edit.expression(
                        node, codemods.set_keyword("preserve_rng_state", "True")
                    )
                    if given
                    else None
                )
                yield Finding(
                    node,
                    f"the checkpointed function applies dropout ({context.line(effect.place)}) "
                    "but its random state is not kept, so the gradients will be silently wrong; "
                    "pass preserve_rng_state=True",
                    [(effect.place, "dropout")],
                    make_fix("pass `preserve_rng_state=True`", edit, safe=True),
                )
