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

- A flag that comes from a configuration.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load
from torchlint.analysis.model.values import Builtin, Const, External, Unknown
from torchlint.analysis.query import queries
from torchlint.knowledge.errors import NO_FUNCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL215", "checkpointing-function-never-set", __doc__, errors=(NO_FUNCTION,))
def check(context: Context) -> Iterator[Finding]:
    for load in context.own_events(Load):
        if load.name != "_gradient_checkpointing_func" or type(load.value) is not External:
            continue
        flag = load.owner.stores.get("gradient_checkpointing")
        values = (
            [
                value.default if type(value) is Unknown else value
                for value in queries.alternatives(flag.value)
            ]
            if flag
            else []
        )
        is_on = bool(values) and all(
            type(value) is Const and value.value is True for value in values
        )
        holders = list(queries.holders(load.owner))
        is_enabled = any(
            type(call.callee) is Builtin
            and "checkpointing" in call.callee.name
            and getattr(call.callee.receiver, "parent", None) in holders
            for call in context.events(Invocation)
        )
        if (
            flag
            and is_on
            and not is_enabled
            and flag.place.is_checked
            and context.logic.is_usual(flag.guard)
        ):
            yield Finding(
                load.place.node,
                f"`gradient_checkpointing` is turned on ({context.line(flag.place)}) but nothing "
                "sets `_gradient_checkpointing_func`, so training will raise AttributeError; "
                "call torch's checkpoint here, or start with the flag off and call "
                "gradient_checkpointing_enable()",
                [(flag.place, "turned on here")],
            )
