"""No argument of a reentrant `checkpoint` requires grad, although the function has parameters.

Its output then requires no grad either, and those parameters never train. Typically the checkpoint
is the first layer, or follows a frozen embedding. torch only warns, unless nothing trainable
follows.

The same happens inside a model of transformers whose embeddings are frozen while its blocks train,
as with LoRA, once `gradient_checkpointing_enable()` or a Trainer switches checkpointing on. Its
checkpoints are reentrant by default before transformers 5. Call `enable_input_require_grads()`, or
pass `gradient_checkpointing_kwargs={"use_reentrant": False}`. A project that requires transformers
5 is reported only if it asks for reentrant checkpoints on a model of images or sound.

## Error

```text
element 0 of tensors does not require grad
```

## Example

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=True).sum().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
checkpoint(layer, torch.randn(2, 4), use_reentrant=False).sum().backward()
```

## Fix safety

`use_reentrant=False` is unsafe, since the call may work with other inputs. `requires_grad_()` on
the input is no general cure: it raises for token ids.

## Known misses

- Arguments of `forward`, unless a caller in the project shows that they need no grad.
- A library's model that is made in one program and trained in another, or whose parameters are
  picked by anything but `in` on their names.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.query.frozen_fronts import FrozenFront, frozen_fronts
from torchlint.core.environment import Releases
from torchlint.knowledge.fine_tuning import READS_NO_TEXT, SAFE_DEFAULTS_SINCE
from torchlint.rules.checkpointing.modes import leave_reentrant_mode, or_other_mode
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"element 0 of tensors does not require grad", r"None of the inputs have requires_grad")


@rule("TL207", "no-checkpoint-input-needs-grad", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.checked(reentrant=True):
        if context.segments.is_starved(segment):
            advice = "pass use_reentrant=False"
            if segment.is_hand_written:
                advice = or_other_mode(segment, "pass them as arguments")
            yield Finding(
                segment.place.node,
                "no argument of this reentrant checkpoint requires grad, so the parameters "
                f"inside it will get no gradient; {advice}",
                fix=partial(leave_reentrant_mode, context, segment),
            )
    for front in frozen_fronts(context.journal):
        if _is_a_fault_on(context.environment.releases("transformers"), front):
            when = " before transformers 5" if front.switch.is_default else ""
            yield Finding(
                front.switch.place.node,
                f"this model's embeddings are frozen and its checkpoints are reentrant{when}, so "
                f"{'the adapters' if front.adapted else 'the weights that train'} inside its "
                "blocks will get no gradient; call enable_input_require_grads() on it, or pass "
                'gradient_checkpointing_kwargs={"use_reentrant": False}',
                [(front.adapted, "adapters are added here")],
            )


def _is_a_fault_on(releases: Releases, front: FrozenFront) -> bool:
    if not releases.surely_from(SAFE_DEFAULTS_SINCE):
        return True
    return not front.switch.is_default and bool(READS_NO_TEXT.search(front.model.origin))
