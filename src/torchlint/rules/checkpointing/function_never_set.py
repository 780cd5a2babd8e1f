"""A module turns its checkpointing on and calls a `_gradient_checkpointing_func` that it lacks.

The call is copied from Hugging Face models, where `gradient_checkpointing_enable()` sets the flag
and the function together. A flag that starts out true comes without the function.

## Error

```text
has no attribute '_gradient_checkpointing_func'
```

## Example

```python
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.gradient_checkpointing = True

    def forward(self, x):
        if self.gradient_checkpointing:
            return self._gradient_checkpointing_func(self.layer, x)
        return self.layer(x)


Block()(torch.randn(2, 4))
```

## Use instead

```python
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.gradient_checkpointing = True

    def forward(self, x):
        if self.gradient_checkpointing:
            return checkpoint(self.layer, x, use_reentrant=False)
        return self.layer(x)


Block()(torch.randn(2, 4))
```

## Fix safety

There is no fix: either torch's `checkpoint` or the library's switch may be what was meant.

## Known misses

- A flag that comes from a configuration which the project does not ship.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal, Load, Store
from torchlint.analysis.model.values import (
    Const,
    External,
    Unknown,
    Value,
)
from torchlint.analysis.query import queries
from torchlint.knowledge.errors import NO_FUNCTION
from torchlint.knowledge.hugging_face import FLAG, FUNCTION
from torchlint.rules.checkpointing.hugging_face import is_enabled
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL215", "checkpointing-function-never-set", __doc__, errors=(NO_FUNCTION,))
def check(context: Context) -> Iterator[Finding]:
    for load, flag in functions_never_set(context.journal):
        yield Finding(
            load.place.node,
            f"`gradient_checkpointing` is turned on ({context.line(flag.place)}) but nothing "
            "sets `_gradient_checkpointing_func`, so training will raise AttributeError; "
            "call torch's checkpoint here, or start with the flag off and call "
            "gradient_checkpointing_enable()",
            [(flag.place, "turned on here")],
        )


def functions_never_set(journal: Journal) -> Iterator[tuple[Load, Store]]:
    """Each read of the function by a module that lacks it, and what turned its flag on."""
    for load in journal.all(Load):
        if load.name != FUNCTION or not load.place.in_project or type(load.value) is not External:
            continue
        flag = load.owner.stores.get(FLAG)
        if (
            flag
            and flag.place.in_project
            and all(map(_is_true_by_default, queries.alternatives(flag.value)))
            and journal.logic.is_usual(flag.guard)
            and not is_enabled(journal, load.owner)
        ):
            yield load, flag


def _is_true_by_default(value: Value) -> bool:
    usual = value.default if type(value) is Unknown else value
    return type(usual) is Const and usual.value is True
