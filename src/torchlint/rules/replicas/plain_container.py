"""Layers or parameters that `forward` uses are kept in a plain list or dict.

A module does not look inside those, so they are not trained, moved or saved. If they are also
registered under other names, the list still points at the originals in a DataParallel replica. That
second form is [held back](../configuration.md#findings-that-are-held-back) unless the project uses
DataParallel.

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

- A list of one module, which is usually hidden on purpose.
- Modules that the constructor was given, unless the program asks their holder for its parameters
  and does nothing else with them. It may train or freeze them apart.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Store
from torchlint.analysis.model.values import Mapping, Sequence
from torchlint.analysis.query import facts, queries
from torchlint.analysis.query.plain_containers import plain_containers
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import unless_used
from torchlint.rules.rule import rule

_ERRORS = (
    OTHER_DEVICE,
    r"optimizer got an empty parameter list",
    r"Input type \(.*\) and weight type \(.*\) should be the same",
)


@rule("TL303", "layers-in-plain-container", __doc__, fix="unsafe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for container in plain_containers(context.journal):
        store, load, hold = container.store, container.load, None
        harm = "they will not be trained, moved or saved with the module"
        if container.is_registered:
            harm = "DataParallel replicas will use the originals on the first GPU"
            hold = unless_used(context, store.place)
        held, kind = (
            ("parameters", "Parameter") if container.holds_parameters else ("layers", "Module")
        )
        kind += "List" if type(container.container) is Sequence else "Dict"
        yield Finding(
            store.place.node,
            f"`{store.name}` keeps {held} in a plain container, so {harm}; use nn.{kind}",
            [(load.place if load else None, "used in forward")],
            _wrap(context, store, f"torch.nn.{kind}"),
            hold,
            needs=[] if load else [facts.items_called(store)],
        )


def _wrap(context: Context, store: Store, container: str) -> Fix | None:
    statement, spelled = store.place.node, context.at(store.place).spelling(container)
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
