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

Safe when no other name would miss the write, and unsafe otherwise. The fix is the out-of-place
form, or a `.clone()` first where that form might change the dtype or the strides.

## Known misses

- Hooks that are registered in a loop over `modules()`.
- Views that require grad only if a layer that is out of sight has weights.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Journal, StaleView, Write
from torchlint.analysis.model.logic import Guard, Logic
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Restriction
from torchlint.analysis.query import evidence
from torchlint.analysis.query.runs import Case
from torchlint.core.diagnostics import Fix
from torchlint.fixes.proposals import Alternatives
from torchlint.rules.context import Context, Finding
from torchlint.rules.quotes import operation_name
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import copy_first, out_of_place

_VIEWS = {
    "siblings": "one of the views that {} returned",
    "no_grad": "a view that {} made under no_grad",
    "function": "a view or an input that {} returned",
    "hook": "a tensor of a module that has a hook from {}",
}
_ERRORS = (r"is a view and (is being|its base)", r"view was created in no_grad mode")


@rule("TL106", "restricted-view-modified", __doc__, fix="safe", errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for place, write, restriction, failure in view_writes(context.journal):
        fixes = partial(_fixes, context, place, restriction)
        if restriction.cause == "hook" and type(write.by) is Instance and write.by.made.in_project:
            place = write.by.made  # an in-place layer, which is fine until the hook is added
        yield Finding(
            place.node,
            f"{context.quote(place)} writes in place to "
            f"{_VIEWS[restriction.cause].format(operation_name(restriction.operation))} "
            f"({context.line(restriction.place)}), so it {context.raises(failure, place)}",
            [(restriction.place, "the view is made here"), (write.place, "written here")],
            Alternatives(fixes, "clone() the view first"),
        )
    for place, use, failure in stale_views(context.journal):
        views = use.restriction
        yield Finding(
            place.node,
            f"{context.quote(place)} writes in place to a tensor that {views.operation} "
            f"({context.line(views.place)}) took views of, so using one on "
            f"{context.line(use.place)} {context.raises(failure, place, use.place)}; use the "
            "out-of-place form, or take the views afterwards",
            [(views.place, "the views are made here"), (use.place, "used here")],
        )


def _fixes(context: Context, place: Place, restriction: Restriction) -> list[Fix]:
    fixes = [out_of_place(context, place), copy_first(context, place, [])]
    # Under no_grad, a write that other names would miss was meant for the base.
    return [fix for fix in fixes if fix and (fix.safe or restriction.cause != "no_grad")]


def view_writes(journal: Journal) -> Iterator[tuple[Place, Write, Restriction, Case]]:
    logic = journal.logic
    for write in journal.all(Write):
        restriction = write.tensor.restriction
        if not restriction or (write.on_leaf and restriction.cause != "siblings"):
            continue
        place = write.place.beside(restriction.place)
        if place.in_project and not write.is_speculative:
            tracked = logic.both(write.is_tracked, _is_proven(logic, write, restriction))
            failing = logic.all_of(write.guard, write.grad, tracked, restriction.guard)
            if logic.can_happen(place.guard, failing):
                yield place, write, restriction, Case(failing)


def stale_views(journal: Journal) -> Iterator[tuple[Place, StaleView, Case]]:
    """Writes to a tensor that make the outputs of `chunk` and the like unusable."""
    logic = journal.logic
    for use in journal.all(StaleView):
        write = use.write
        place = write.place.beside(use.restriction.place, use.place)
        if use.restriction.cause == "siblings" and place.in_project:
            failing = logic.all_of(
                use.guard, write.guard, _is_proven(logic, write, use.restriction)
            )
            if logic.can_happen(logic.both(place.guard, use.place.guard), failing):
                yield place, use, Case(failing)


def _is_proven(logic: Logic, write: Write, restriction: Restriction) -> Guard:
    node = write.tensor.history.node
    if node is None:
        return write.guard  # a view that was made under no_grad has no history to go by
    return logic.either(restriction.base_needs_grad, evidence.needs_grad(logic, node))
