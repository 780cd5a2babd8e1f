"""An attribute of a model is read on its DataParallel or DistributedDataParallel wrapper.

The wrapper does not forward attributes. The model is its `.module`. On several GPUs, accelerate's
`prepare` returns such a wrapper, and `unwrap_model` gives the model.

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

Going through `.module` is safe where the value is always a DataParallel wrapper, and no code of the
project may give another object an attribute of that name. It is unsafe for DistributedDataParallel,
because a step that goes around that wrapper does not synchronise its gradients. Where the model is
wrapped only sometimes there is no fix.

## Known misses

- Models that are wrapped in a file which neither imports the checked file nor is imported by it.
"""

from collections.abc import Iterator

from torchlint.analysis.query.wrapper_reads import missing_attributes
from torchlint.core.diagnostics import Edit
from torchlint.fixes.editor import make_fix
from torchlint.knowledge.wrappers import DATA_PARALLEL
from torchlint.project.index.outline import ANY_NAME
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
    for missing in missing_attributes(context.journal):
        node, name, wrapper = missing.load.place.node, missing.load.name, missing.load.owner
        if _is_set_on_any_object(context, "__getattr__"):
            return  # a patch that makes wrappers forward attributes
        remedy = (
            f" on several GPUs; write `unwrap_model(...).{name}`"
            if missing.is_prepared
            else f"; write `.module.{name}`"
        )
        edit = Edit(node.end - len(name), node.end, f"module.{name}")
        # Whatever goes around DDP's wrapper trains without synchronising its gradients.
        safe = wrapper.layer == DATA_PARALLEL and not any(
            _is_set_on_any_object(context, each) for each in (name, ANY_NAME)
        )
        fix = make_fix("go through `.module`", edit, safe=safe)
        yield Finding(
            node,
            f"{context.quote(node)} is read on the {wrapper.layer.rpartition('.')[2]} wrapper "
            f"({context.line(wrapper.made)}), which has no such attribute, so it will raise "
            f"AttributeError{remedy}",
            [(wrapper.made, "wrapped here")],
            fix if missing.is_always_wrapped else None,
        )


def _is_set_on_any_object(context: Context, name: str) -> bool:
    around = context.surroundings
    return bool(around.files_with_attribute(name, "store"))
