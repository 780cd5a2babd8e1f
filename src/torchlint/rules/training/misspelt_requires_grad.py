"""`requires_grad` is misspelt in an assignment to a tensor.

A tensor accepts any new attribute, so nothing is raised and nothing is frozen. The rule is quiet
where the line would turn grad off for a tensor that has none.

## Example

```python
model = nn.Linear(4, 1)
for parameter in model.parameters():
    parameter.require_grad = False
model(torch.ones(4, requires_grad=True)).backward()
assert model.weight.grad is None
```

## Use instead

```python
model = nn.Linear(4, 1)
for parameter in model.parameters():
    parameter.requires_grad = False
model(torch.ones(4, requires_grad=True)).backward()
assert model.weight.grad is None
```

## Fix safety

Unsafe: the assignment takes effect, which changes what is trained.

## Known misses

- Values that are not known to be tensors.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Store
from torchlint.analysis.model.values import Const, Tensor
from torchlint.analysis.query.queries import tensor_of
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL415", "misspelt-requires-grad", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    for store in context.events(Store):
        if store.name in training.MISSPELT_REQUIRES_GRAD and store.place.in_project:
            tensor = tensor_of(store.owner)
            if _changes_nothing(store):
                continue
            if tensor and (tensor.storage.is_tensor or tensor.storage.role):
                yield Finding(
                    store.place.node,
                    f"assigning to `{store.name}` only adds an attribute, so it does not change "
                    "whether the tensor is trained; write `requires_grad`",
                    fix=partial(_respell, context, store),
                )


def _changes_nothing(store: Store) -> bool:
    """Whether a store would only turn grad off for a tensor that is known to need none."""
    tensor, is_off = store.owner, type(store.value) is Const and store.value.value is False
    if not is_off or type(tensor) is not Tensor or not tensor.storage.place:
        return False
    is_parameter = tensor.storage.role == "parameter"
    # A later write may be all that has made its history uncertain.
    is_filled = any(write.time > store.time for write in tensor.storage.writes)
    is_uncertain = tensor.history.is_uncertain and not is_filled
    return not (tensor.history.needs_grad or is_uncertain or is_parameter)


def _respell(context: Context, store: Store) -> Fix | None:
    statement = store.place.node
    if type(statement) is not nodes.Assign or len(statement.targets) != 1:
        return None
    target = statement.targets[0]
    if type(target) is not nodes.Attribute or not context.text(target).endswith(store.name):
        return None
    edit = Edit(target.end - len(store.name), target.end, "requires_grad")
    return make_fix("write `requires_grad`", edit, safe=False)
