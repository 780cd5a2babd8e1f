"""Layers or parameters that `forward` uses are kept in a plain list or dict.

A module does not look inside those, so they are not trained, moved or saved. If they are also
registered under other names, the list still points at the originals in a DataParallel replica. That
second form is reported only in a project that uses DataParallel.

## Example

```python
class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = [nn.Linear(4, 1), nn.Linear(4, 2)]

    def forward(self, x):
        return [head(x) for head in self.heads]


assert list(Heads().parameters())
```

## Use instead

```python
class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList([nn.Linear(4, 1), nn.Linear(4, 2)])

    def forward(self, x):
        return [head(x) for head in self.heads]


assert list(Heads().parameters())
```

## Fix safety

Unsafe: `nn.ModuleList` adds keys to `state_dict()`, so old checkpoints no longer load strictly.

## Known misses

- A list of one module, or of modules that the constructor was given. Those are usually hidden on
  purpose.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Load, Store
from torchlint.analysis.model.values import Instance, Mapping, Sequence, Tensor, Value
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.readings import kept_for_forward
from torchlint.rules.rule import rule

_ERRORS = (
    OTHER_DEVICE,
    r"optimizer got an empty parameter list",
    r"Input type \(.*\) and weight type \(.*\) should be the same",
)


@rule("TL303", "layers-in-plain-container", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for store, load in kept_for_forward(context):
        if not isinstance(load.value, Sequence | Mapping) or not store.place.frame.constructor:
            continue
        held = [
            part
            for part in queries.contents(load.value)
            if isinstance(part, Instance | Tensor) and queries.has_parameters(part)
        ]
        held = [part for part in held if _runs_after(context, part, load)]
        unregistered = [
            part for part in held if not _is_registered(context, part) and _is_made_for(part, store)
        ]
        is_hidden_on_purpose = (
            type(load.value) is Sequence and load.value.exact and len(load.value.items) == 1
        )
        if unregistered and not is_hidden_on_purpose and not _registers_unseen(context, store):
            harm = "they will not be trained, moved or saved with the module"
        elif held and not unregistered and context.environment.uses_data_parallel:
            harm = "DataParallel replicas will use the originals on the first GPU"
        else:
            continue
        kind = ("Parameter" if type(held[0]) is Tensor else "Module") + (
            "List" if type(load.value) is Sequence else "Dict"
        )
        yield Finding(
            store.place.node,
            f"`{store.name}` keeps {'parameters' if type(held[0]) is Tensor else 'layers'} in a "
            f"plain container, so {harm}; use nn.{kind}",
            [(load.place, "used in forward")],
            _wrap(context, store, f"torch.nn.{kind}"),
        )


def _runs_after(context: Context, part: Value, load: Load) -> bool:
    """Whether the function that reads the container goes on to call a layer in it."""
    if type(part) is Tensor:
        return part.storage.group is None  # those from `parameters()` are registered
    return any(
        call.time > load.time
        and part in queries.holders(call.callee)
        and any(place.frame is load.place.frame for place in call.place.stack())
        for call in context.events(Invocation)
    )


def _is_registered(context: Context, part: Value) -> bool:
    if type(part) is Instance:
        return queries.holder_of(part) is not None
    containers = [
        owner
        for store in context.events(Store)
        for owner in queries.alternatives(store.value)
        if type(owner) is Instance and owner.children
    ]
    registered = [store.value for store in context.events(Store)] + [
        member for owner in containers for _, member in queries.members(owner)
    ]
    return any(part in queries.alternatives(value) for value in registered)


def _is_made_for(part: Value, store: Store) -> bool:
    made = (
        part.made
        if type(part) is Instance
        else part.storage.place
        if type(part) is Tensor
        else None
    )
    return made is not None and any(
        place.receiver is store.owner and place.frame.constructor for place in made.stack()
    )


def _registers_unseen(context: Context, store: Store) -> bool:
    """Whether the constructor also keeps something that the layers may have gone into."""
    return "._modules" in context.module.source.text or any(
        other.owner is store.owner
        and (call := getattr(value, "call", None))
        and any(store.value in queries.contents(given) for given in call.values())
        for other in context.events(Store)
        for value in queries.alternatives(other.value)
    )


def _wrap(context: Context, store: Store, container: str) -> Fix | None:
    statement, spelled = store.place.node, context.spelling(container)
    if type(statement) is not nodes.Assign or statement.value is None or not spelled:
        return None
    if any(
        type(part) in (Sequence, Mapping) for part in list(queries.contents(store.value))[1:]
    ) or (type(store.value) is Sequence and store.value.kind != "list"):
        return None
    return make_fix(
        f"use `{spelled}`",
        context.edit.expression(statement.value, codemods.pass_to(spelled)),
        safe=False,
    )
