"""An in-place operation writes to a leaf that requires grad, or to a view of one.

Parameters and tensors made with `requires_grad=True` may only be written to while grad is off.
The usual cases are a running total, and an edit of weights such as `layer.weight[0] = 0`. In
fine-tuning, `enable_input_require_grads()` makes a leaf of what frozen embeddings give, and writing
image or sound features into that is another.

## Error

```text
leaf Variable that requires grad is being used in an in-place operation
```

## Example

```python
layer, total = nn.Linear(4, 1), torch.zeros((), requires_grad=True)
total += layer(torch.randn(2, 4)).sum()
```

## Use instead

```python
layer, total = nn.Linear(4, 1), torch.zeros((), requires_grad=True)
total = total + layer(torch.randn(2, 4)).sum()
with torch.no_grad():
    layer.weight[0] = 0
```

## Fix safety

Unsafe, and offered where the written value takes part in the graph: the out-of-place form leaves
the leaf as it was. If the leaf was meant to change, put the write under `torch.no_grad()`.

## Known misses

- Writes to parameters in a function that nothing in the project calls. Its caller may turn grad
  off.
"""

from collections.abc import Iterator
from dataclasses import replace

from torchlint.analysis.model.places import Place
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.knowledge.fine_tuning import INPUT_HOOK
from torchlint.rules.context import Context, Finding
from torchlint.rules.graphs.forbidden_writes import leaf_writes
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import out_of_place


@rule(
    "TL105", "leaf-modified", __doc__, fix="unsafe", errors=(r"leaf Variable that requires grad",)
)
def check(context: Context) -> Iterator[Finding]:
    for found in leaf_writes(context.journal):
        tensor, fix = found.write.tensor, None
        subject = "a parameter" if tensor.storage.role else "a leaf that requires grad"
        if _is_computation(found.place) and (tensor.is_view or not tensor.storage.role):
            fix = out_of_place(context, found.place)
        advice = "put it under `with torch.no_grad():`"
        if tensor.storage.made_by == INPUT_HOOK:
            subject = f"the leaf that `{INPUT_HOOK}()` makes of frozen embeddings"
            advice = "clone() the embeddings first"
        elif fix:
            advice = f"{fix.title}, or {advice} if it is meant as an update"
        elif tensor.is_view:
            advice = f"write to a clone, or {advice} if it is meant as an update"
        outcome = context.raises(found, found.place)
        if found.is_cured_by_a_move:
            subject = "a buffer that requires grad"
            outcome = "raises unless the module has been moved or cast"
        yield Finding(
            found.place.node,
            f"{context.quote(found.place)} writes in place to {'a view of ' * tensor.is_view}"
            f"{subject} while grad is on, so it {outcome}; {advice}",
            [(found.made, "the leaf is made here"), (found.write.place, "written here")],
            fix and replace(fix, safe=False),
        )


def _is_computation(place: Place) -> bool:
    """Whether a place is an augmented assignment whose operand may take part in the graph."""
    return type(place.node) is nodes.AugAssign and any(
        tensor.history.node or tensor.history.is_uncertain
        for _, value in (place.inputs or [])[1:]
        for tensor in queries.tensors(value)
    )
