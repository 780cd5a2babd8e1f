"""An in-place operation writes to a view that autograd cannot follow.

Autograd forbids writing to the outputs of `chunk`, `split` and `unbind` (and so to the rows of a
loop over a tensor), to a view that was made under `no_grad`, to a view or an input that a custom
`Function` returned, and to the output of a module with a full backward hook.

## Error

```text
is a view and is being modified inplace
```

## Example

```python
query, key = nn.Linear(4, 8)(torch.randn(2, 4)).chunk(2, dim=-1)
query *= 0.5
(query * key).sum().backward()
```

## Use instead

```python
query, key = nn.Linear(4, 8)(torch.randn(2, 4)).chunk(2, dim=-1)
query = query * 0.5
(query * key).sum().backward()
```

## Fix safety

The out-of-place form is safe when no other name would miss the write, and unsafe otherwise.

## Known misses

- Hooks that are registered in a loop over `modules()`.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import StaleView, Write
from torchlint.analysis.model.values import Instance
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import copy_first, out_of_place

_VIEWS = {
    "siblings": "one of the views that {} returned",
    "no_grad": "a view that {} made under no_grad",
    "function": "a view or an input that {} returned",
    "hook": "a tensor that passed through {}",
}
_ERRORS = (r"is a view and (is being|its base)", r"view was created in no_grad mode")


@rule("TL106", "restricted-view-modified", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    logic = context.logic
    for write in context.events(Write):
        restriction = write.tensor.restriction
        if not restriction or (write.on_leaf and restriction.cause != "siblings"):
            continue
        anchor = write.place.beside(restriction.place)
        failing = logic.all_of(write.guard, write.grad, write.is_tracked, restriction.guard)
        if (
            anchor.is_checked
            and not write.is_speculative
            and logic.can_happen(anchor.guard, failing)
        ):
            fix = out_of_place(context, anchor) or copy_first(context, anchor, [])
            if fix and not fix.safe and restriction.cause == "no_grad":
                fix = None  # the write was meant for the base
            view = _VIEWS[restriction.cause].format(restriction.operation)
            if (
                restriction.cause == "hook"
                and type(write.by) is Instance
                and write.by.made.is_checked
            ):
                anchor = write.by.made  # an in-place layer, which is fine until the hook is added
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} writes in place to {view} "
                f"({context.line(restriction.place)}), so it will raise; "
                f"{fix.title if fix else 'clone() the view first'}",
                [(restriction.place, "the view is made here"), (write.place, "written here")],
                fix,
            )
    for use in context.events(StaleView):
        restriction, write = use.restriction, use.write
        anchor = write.place.beside(restriction.place, use.place)
        if restriction.cause == "siblings" and anchor.is_checked:
            if logic.can_happen(
                logic.both(anchor.guard, use.place.guard), logic.both(use.guard, write.guard)
            ):
                yield Finding(
                    anchor.node,
                    f"{context.quote(anchor)} writes in place to a tensor that "
                    f"{restriction.operation} ({context.line(restriction.place)}) took views of, "
                    f"so using one on {context.line(use.place)} will raise; use the out-of-place "
                    "form, or take the views afterwards",
                    [(restriction.place, "the views are made here"), (use.place, "used here")],
                )
