"""A call passes a keyword that torch or torchvision has removed.

The schedulers lost `verbose` in torch 2.7. In torchvision, `resample` and `fillcolor` of the
rotations went in 0.14, and `range` of `make_grid` and `save_image` raises since 0.16. The rule is
quiet when the requirements rule out those releases, and about fallbacks, as TL501 is.

## Error

```text
unexpected keyword argument 'verbose'
```

## Example

```python
optimizer = torch.optim.SGD(nn.Linear(4, 2).parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=2, verbose=True)
```

## Use instead

```python
optimizer = torch.optim.SGD(nn.Linear(4, 2).parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=2)
```

## Fix safety

The fix renames the keyword, or drops one that is None or has no successor. It is safe where the
requirements allow only releases on which the call raises, and for `verbose=False`. Otherwise it is
unsafe, since an older torch stops printing and an older torchvision may lack the new name. Dropping
a value that is computed is unsafe too.

## Known misses

- A value that is passed by position or in `**kwargs`, or to `super().__init__`.
- Names that come through `getattr`, or a star import from the library itself.
"""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.removed_keywords import RemovedKeyword, removed_keywords
from torchlint.rules.api.targets import dotted
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"unexpected keyword argument .(verbose|range|resample|fillcolor)\b",)


@rule("TL514", "removed-keyword", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    table, torch = removed_keywords(), context.environment.releases()
    for reference in plain_references(context.references, context.project, table):
        package = reference.name.partition(".")[0]
        own, call = context.environment.releases(package), reference.call
        for old in table[reference.name]:
            given = call.keyword(old.keyword) if call else None
            if call and given and own.may_be_from(old.since) and torch.may_be_from(old.with_torch):
                always_raises = own.surely_from(old.since) or torch.surely_from(old.with_torch)
                advice = f"pass `{old.replacement}`" if old.replacement else "leave it out"
                yield Finding(
                    given,
                    f"`{reference.name.rpartition('.')[2]}` no longer takes `{old.keyword}`, so "
                    f"this raises from {package} {dotted(old.since)} on; {advice}"
                    + (f", and {old.note}" if old.note else ""),
                    fix=_fix(context, call, given, old, always_raises),
                )


def _fix(
    context: Context,
    call: nodes.Call,
    given: nodes.Argument,
    old: RemovedKeyword,
    always_raises: bool,
) -> Fix | None:
    value = given.value
    # The old keywords took None for their default, which a new one may refuse.
    if old.replacement and not (type(value) is nodes.Literal and value.value is None):
        rename = Edit(given.start, given.start + len(old.keyword), old.replacement)
        is_taken = call.keyword(old.replacement) is not None
        return make_fix(
            f"pass `{old.replacement}`", None if is_taken else rename, safe=always_raises
        )
    is_safe = type(value) is nodes.Literal and (always_raises or not value.value)
    edit = context.edit.expression(call, codemods.drop_keyword(old.keyword))
    return make_fix(f"drop `{old.keyword}`", edit, safe=is_safe)
