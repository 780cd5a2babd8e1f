"""An in-place operation writes to a leaf that requires grad, or to a view of one.

Parameters and tensors made with `requires_grad=True` may only be written to while grad is off.

## Error

```text
leaf Variable that requires grad is being used in an in-place operation
```

## Example

```python
table = nn.Embedding(10, 4)
table.weight[0] = 0
```

## Use instead

```python
table = nn.Embedding(10, 4)
with torch.no_grad():
    table.weight[0] = 0
```

## Fix safety

Unsafe, and offered where the written value takes part in the graph: the out-of-place form leaves
the leaf as it was. If the leaf was meant to change, put the write under `torch.no_grad()`.

## Known misses

- Writes to parameters in a function that nothing in the file calls. Its caller may turn grad off.
"""

from collections.abc import Iterator
from dataclasses import replace

from torchlint.analysis.model.events import Write
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import out_of_place


@rule(
    "TL105", "leaf-modified", __doc__, fix="unsafe", errors=(r"leaf Variable that requires grad",)
)
def check(context: Context) -> Iterator[Finding]:
    logic = context.logic
    for write in context.events(Write):
        if not (write.on_leaf and write.grad) or write.is_speculative:
            continue
        storage = write.tensor.storage
        made = (None if storage.group else storage.place) or (
            storage.owner.made if type(storage.owner) is Instance else None
        )
        anchor = write.place if write.place.is_checked or not made else write.place.beside(made)
        # A constructor's own parameters are its own business, wherever it is called from.
        if not anchor.is_checked or (
            anchor is not write.place and (write.place.frame.constructor or storage.role)
        ):
            continue
        if logic.can_happen(anchor.guard, logic.all_of(write.guard, write.on_leaf, write.grad)):
            subject = "a parameter" if storage.role else "a leaf that requires grad"
            operands = [
                tensor
                for _, value in (anchor.inputs or [])[1:]
                for tensor in queries.tensors(value)
            ]
            is_computation = type(anchor.node) is nodes.AugAssign and any(
                tensor.history.node or tensor.history.is_uncertain for tensor in operands
            )
            fix = (
                out_of_place(context, anchor)
                if is_computation and (write.tensor.is_view or not storage.role)
                else None
            )
            yield Finding(
                anchor.node,
                f"{context.quote(anchor)} writes in place to "
                f"{'a view of ' * write.tensor.is_view}{subject} while grad is on, so it will "
                f"raise; {fix.title + ', or ' if fix else ''}put it under `with "
                f"torch.no_grad():`{' if it is meant as an update' if fix else ''}",
                [(made, "the leaf is made here"), (write.place, "written here")],
                fix and replace(fix, safe=False),
            )
