"""A checkpoint that does not keep the random state contains dropout.

That is one with `preserve_rng_state=False`, or a hand-written one: an `autograd.Function` whose
backward calls a function again without restoring the state. The recomputation draws another mask
than the forward pass did. torch raises nothing, and the gradients are wrong.

A report is [held back](../configuration.md#findings-that-are-held-back) if the checkpoint or the
dropout is off by default, and no program may turn it on.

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

`preserve_rng_state=True` is unsafe. It changes what later code draws, also where the function seeds
itself and its gradients were right. It costs a copy of the generator's state for each call.

## Known misses

- Dropout inside torch's attention and recurrent layers, and other random operations.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.core.diagnostics import Fix, Hold
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.checkpointing.recomputation import Recomputation
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_OPTION = "preserve_rng_state"
_SWITCHED_OFF = Hold("dropout in checkpoints", "one of the two is off by default", "code")


@rule("TL217", "dropout-without-random-state", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project():
        if segment.keeps_random_state:
            continue
        advice = "pass preserve_rng_state=True"
        if segment.is_hand_written:
            advice = "use torch's checkpoint, or restore the state in the Function's backward"
        for dropout in Recomputation(context.graph, segment).effects("dropout"):
            yield Finding(
                segment.place.node,
                f"the checkpointed function applies dropout ({context.line(dropout.place)}) but "
                "its random state is not kept, so the gradients will be silently wrong; " + advice,
                [(dropout.place, "dropout")],
                partial(_preserve, context, segment.place.node),
                None if context.runs.is_usual(dropout) else _SWITCHED_OFF,
                runs=dropout.guard,
            )


def _preserve(context: Context, call: nodes.Node) -> Fix | None:
    given = call.keyword(_OPTION) if type(call) is nodes.Call else None
    if given is None:
        return None
    edit = context.edit.expression(call, codemods.set_keyword(_OPTION, "True"))
    return make_fix("pass `preserve_rng_state=True`", edit, safe=False)
