"""A module keeps a callable that is bound to itself, so replicas call the original.

A DataParallel replica is a shallow copy. A bound method, a lambda over `self`, a `MethodType`
patch, a bound hook or a plain object that holds the module still uses the weights on the first GPU.

It is [held back](../configuration.md#findings-that-are-held-back) where the project uses several
GPUs only in another way.

## Error

```text
Expected all tensors to be on the same device
```

## Example

```python
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 4)
        self.openness = lambda x: self.score(x).sigmoid()

    def forward(self, x):
        return x * self.openness(x)


nn.DataParallel(Gate())(torch.randn(2, 4))
```

## Use instead

```python
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(4, 4)

    def openness(self, x):
        return self.score(x).sigmoid()

    def forward(self, x):
        return x * self.openness(x)


nn.DataParallel(Gate())(torch.randn(2, 4))
```

## Fix safety

There is no fix. Make the callable a method, or subclass instead of patching.

## Known misses

- Callables that are bound to another module than the one that keeps them.
"""

from collections.abc import Iterator

from torchlint.analysis.model.values import Instance
from torchlint.analysis.query.bound_callables import bound_attributes, bound_hooks
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import if_ruled_out
from torchlint.rules.rule import rule

_HARM = "so DataParallel replicas will call the original with its weights on the first GPU"


@rule(
    "TL304",
    "callable-bound-to-original",
    __doc__,
    errors=(OTHER_DEVICE,),
)
def check(context: Context) -> Iterator[Finding]:
    for call in bound_hooks(context.journal):
        yield Finding(
            call.place.node,
            f"the hook is bound to this module, {_HARM}; do its work in forward",
            hold=if_ruled_out(context, call.place),
        )
    for store in bound_attributes(context.journal):
        is_helper = type(store.value) is Instance
        advice = "pass the module at each call" if is_helper else "make it a method of the class"
        yield Finding(
            store.place.node,
            f"`{store.name}` is bound to this module, {_HARM}; {advice}",
            hold=if_ruled_out(context, store.place),
        )
