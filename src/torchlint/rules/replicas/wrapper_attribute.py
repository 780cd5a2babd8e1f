"""An attribute of a model is read on its DataParallel or DistributedDataParallel wrapper.

The wrapper does not forward attributes. The model is its `.module`.

## Error

```text
'DataParallel' object has no attribute
```

## Example

```python
model = nn.DataParallel(nn.Linear(4, 2))
print(model.out_features)
```

## Use instead

```python
model = nn.DataParallel(nn.Linear(4, 2))
print(model.module.out_features)
```

## Fix safety

Going through `.module` is safe where the value is always a wrapper. Where it is wrapped only
sometimes there is no fix.

## Known misses

- Models that are wrapped in a file which the checked file does not import.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Load
from torchlint.analysis.model.values import Instance, Unknown
from torchlint.analysis.query import queries
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.names import WRAPPERS
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule(
    "TL308",
    "attribute-read-on-wrapper",
    __doc__,
    fix="safe",
    errors=(r"'(Distributed)?DataParallel' object has no attribute",),
)
def check(context: Context) -> Iterator[Finding]:
    sites: dict[nodes.Node, list[Load]] = defaultdict(list)
    for load in context.own_events(Load):
        if (
            load.owner.layer in WRAPPERS
            and not load.owner.cls
            and type(load.place.node) is nodes.Attribute
        ):
            is_missing = (
                type(load.value) is Unknown
                and not load.store
                and load.name not in names.WRAPPER_ATTRIBUTES
            )
            if is_missing and not load.name.startswith(("_", "register_")):
                sites[load.place.node].append(load)
    for node, (load, *_) in sites.items():
        made, wrapper = load.owner.made, load.owner.layer.rpartition(".")[2]
        others = [
            other
            for other in context.events(Load)
            if other.place.node is node and other not in sites[node]
        ]
        # Two wrappers around one model come from flags that no real run combines.
        holder = queries.holder_of(load.owner)
        is_nested = type(holder) is Instance and holder.layer in WRAPPERS
        if (
            is_nested
            or load.is_caught
            or not context.logic.can_happen(load.place.frame.guard, load.guard)
        ):
            continue
        # A function may be given unwrapped models too.
        is_always = (
            load.place.frame is made.frame and made.guard == made.frame.scope.born and not others
        )
        start = node.end - len(load.name)
        yield Finding(
            node,
            f"{context.quote(node)} is read on the {wrapper} wrapper ({context.line(made)}), "
            "which has no such attribute, so it will raise AttributeError; write "
            f"`.module.{load.name}`",
            [(made, "wrapped here")],
            make_fix(
                "go through `.module`", Edit(start, node.end, f"module.{load.name}"), safe=True
            )
            if is_always
            else None,
        )
