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
- Writes to the parameters of a model that is loaded whole and not trained. It may be frozen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchlint.analysis.model.events import Backward, Journal, Write
from torchlint.analysis.model.logic import Guard
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Unknown
from torchlint.analysis.query import moves, queries
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.fine_tuning import INPUT_HOOK
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.writes.fixes import out_of_place


@dataclass(frozen=True, slots=True)
class LeafWrite:
    place: Place  # in the project
    write: Write
    made: Place | None
    guard: Guard  # the runs in which it fails

    @property
    def is_cured_by_a_move(self) -> bool:
        """Moving or casting a module replaces each buffer by a computed copy, which is no leaf."""
        return self.write.tensor.storage.role == "buffer"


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


def _may_be_frozen(journal: Journal, write: Write) -> bool:
    """Whether a parameter's model comes from out of sight, as from a file, and is not trained."""
    storage = write.tensor.storage
    model = storage.group or storage.owner
    holders = list(queries.with_parents(model)) if model else []
    if any(type(each) is Unknown and each.is_lost for each in holders):
        return True
    is_unseen = holders and all(
        type(each) is Unknown and not names.LIBRARY_MODEL.fullmatch(each.origin) for each in holders
    )
    return bool(is_unseen) and not journal.around(Backward, write.time)


def leaf_writes(journal: Journal) -> Iterator[LeafWrite]:
    logic, seen = journal.logic, moves.Moves(journal)
    for write in journal.all(Write):
        if not (write.on_leaf and write.grad) or write.is_speculative:
            continue
        storage = write.tensor.storage
        made = (None if storage.group else storage.place) or (
            storage.owner.made if type(storage.owner) is Instance else None
        )
        place = write.place if write.place.in_project or not made else write.place.beside(made)
        # A constructor's own parameters are its own business, wherever it is called from.
        is_foreign = place is not write.place and (write.place.in_constructor or storage.role)
        if place.in_project and not is_foreign and not _may_be_frozen(journal, write):
            failing = logic.all_of(write.guard, write.on_leaf, write.grad)
            found = LeafWrite(place, write, made, failing)
            is_cured = found.is_cured_by_a_move and not seen.is_as_built(
                queries.placement_of(write.tensor), write
            )
            if not is_cured and logic.can_happen(place.guard, failing):
                yield found
