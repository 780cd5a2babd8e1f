"""The result of a tensor method such as `to`, `detach` or `clamp` is thrown away.

These methods return a tensor and leave the old one as it was. `to` changes a module in place, but
never a tensor.

## Example

```python
x = torch.full((4,), 5.0)
x.clamp(0, 1)
assert x.max() <= 1
```

## Use instead

```python
x = torch.full((4,), 5.0)
x = x.clamp(0, 1)
assert x.max() <= 1
```

## Fix safety

Unsafe: assigning the result makes the statement take effect, which later code may not expect.

## Known misses

- Values that are not known to be tensors, such as a batch that only an unseen model takes.
- `x.cpu()` where no later call takes `x`.
- The top level of a notebook, where the result is shown, and a statement that is alone in a `with`
  or `try` block, where it is timed or expected to raise.
"""

from collections.abc import Iterator

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.discarded import discarded_copies
from torchlint.analysis.query.statements import is_local, position_of
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL412", "discarded-result", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    for place in discarded_copies(context.timeline):
        if place.function is None and place.module.source.path.endswith(".ipynb"):
            continue
        at = position_of(place)
        if not (isinstance(at.holder, nodes.With | nodes.Try) and len(at.block) == 1):
            yield Finding(
                place.node,
                f"{context.quote(place)} returns a tensor and leaves the old one as it was, so "
                "this statement has no effect; assign the result",
                fix=None if at.statement is at.block[-1] else _assign(context, place, at.statement),
            )


def _assign(context: Context, place: Place, statement: nodes.Node) -> Fix | None:
    assert place.inputs
    subject = place.inputs[0][0]
    if type(subject) is not nodes.Name or not is_local(subject.name, place):
        return None
    edit = context.edit.statement(statement, codemods.assign_to(subject.name, lambda value: value))
    return make_fix(f"assign it to `{subject.name}`", edit, safe=False)
