"""`checkpoint` or `checkpoint_sequential` is called without `use_reentrant`.

That means the reentrant mode. Since 2.1 torch warns about it, and it has announced that the call
will raise. The rule is quiet when the target lacks the keyword: before 1.11, or before 2.0 for
`checkpoint_sequential`. It is also quiet when the project patches the function.

## Example

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    checkpoint(torch.tanh, torch.randn(4, requires_grad=True))
assert not caught
```

## Use instead

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    checkpoint(torch.tanh, torch.randn(4, requires_grad=True), use_reentrant=False)
assert not caught
```

## Fix safety

The fix adds `use_reentrant=True`, which is what the call does today. It is safe when a declared
floor has the keyword. torch recommends `False`, which can break working code. There is no fix where
the reentrant mode is itself a bug that a TL2 rule finds, even if that rule is not selected, and it
is unsafe on a call that any other rule reports, since it would end torch's warning.

## Known misses

- Calls with `**kwargs`, which may hold the keyword.
- Calls through a variable or a `partial`.
"""

from collections.abc import Iterator

from torchlint.rules.api.checkpoints import implicit_modes
from torchlint.rules.api.targets import held_back_by_prose
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL505", "implicit-reentrant-checkpoint", __doc__, fix="safe", is_advice=True)
@held_back_by_prose
def check(context: Context) -> Iterator[Finding]:
    return implicit_modes(context)
