"""An in-place operation changes a tensor that backward needs.

Most operations save an input or their result for backward. Whether `out += x` is a bug depends on
what made `out` and on what has used it: it is fine after BatchNorm and fatal after ReLU. Views,
aliases and `detach()` all share one version counter, so a write through any of them counts.

The rule covers augmented assignment, item assignment, `op_()` methods and functions, `out=` and
`inplace=True`. When a helper or a layer does the write, the report is on the call.

## Error

```text
one of the variables needed for gradient computation has been modified by an inplace operation
```

## Example

```python
layer = nn.Linear(4, 4)
y = torch.sigmoid(layer(torch.randn(2, 4)))
y += 1
y.sum().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
y = torch.sigmoid(layer(torch.randn(2, 4)))
y = y + 1
y.sum().backward()
```

## Fix safety

The fix is safe when no other name would miss the write. It is the out-of-place form if nothing
else refers to the tensor, and otherwise a `.clone()` that keeps the saved tensor apart from the
written one. Where neither can be shown to keep the meaning, the out-of-place form is offered as an
unsafe fix.

The out-of-place form can promote a dtype: `half += float` stays float16, while `half + float` is
float32.

## Known misses

- Operations on `forward`'s own arguments, unless a caller in the same file shows that they
  require grad.
- Layers whose class comes from a configuration, or from a package outside the project.
- Functions that only a non-default setting selects, and updates of an optional cache.
- Writes through `.data`, which hide the error and give wrong gradients.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from torchlint.analysis.model.events import Backward
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Save
from torchlint.analysis.query.graph import Overwrite
from torchlint.core.diagnostics import Fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.graphs.out_of_place import WriteSite, save_a_copy
from torchlint.rules.rule import rule


@rule("TL101", "saved-tensor-modified", __doc__, fix="safe", errors=(MODIFIED,))
def check(context: Context) -> Iterator[Finding]:
    # The arguments of a checkpoint are for TL208.
    return overwritten_saves(context, lambda save: save.node.operation != "checkpoint")


def overwritten_saves(context: Context, concerns: Callable[[Save], bool]) -> Iterator[Finding]:
    logic = context.logic
    groups: dict[tuple[Place, Backward], list[Overwrite]] = defaultdict(list)
    for found in context.graph.overwrites:
        write, saver = found.write, found.save.node.place
        # Parameters are for TL103 and TL105, and restricted views for TL106.
        is_forbidden = write.grad and (
            write.on_leaf or (write.tensor.restriction and write.is_tracked)
        )
        if (
            saver
            and concerns(found.save)
            and not is_forbidden
            and write.tensor.storage.role != "parameter"
        ):
            anchor = write.place.beside(saver)
            if anchor.is_checked:
                groups[anchor, found.backward].append(found)

    sites: dict[nodes.Node, list[tuple[Place, Overwrite]]] = defaultdict(list)
    optional = {
        anchor.node
        for (anchor, _), group in groups.items()
        if _may_be_for_inference(context, anchor, group[0])
    }
    for (anchor, backward), group in groups.items():
        if anchor.node in optional and not logic.must_happen(backward.guard, anchor.guard):
            continue
        failing = logic.any_of(logic.both(found.write.guard, found.condition) for found in group)
        if logic.can_happen(logic.both(anchor.guard, backward.guard), failing):
            shown = _shown(anchor, group[0])
            sites[shown.node] += [(shown, found) for found in group]

    for node, found_here in sites.items():
        place, first = found_here[0]
        saver = first.save.node.place
        assert saver
        fix = _fix(context, place, [found for _, found in found_here])
        what = "its result" if first.save.role == "result" else "it"
        yield Finding(
            node,
            f"{context.quote(node)} changes a tensor in place after {first.save.node.operation} "
            f"({context.line(saver)}) saved {what} for backward, so backward() will raise; "
            f"{fix.title if fix else 'write to a clone, or use the out-of-place form'}",
            [
                (saver, f"{first.save.node.operation} saves the tensor"),
                (first.write.place, "changed in place"),
            ],
            fix,
        )


def _may_be_for_inference(context: Context, anchor: Place, found: Overwrite) -> bool:
    """Whether only another setting selects the function, or hands it a cache to update."""
    storage, frame = found.save.storage, anchor.frame
    is_callers = (
        storage.time < frame.scope.time
        and not storage.role
        and found.write.operation not in names.ACCUMULATING
    )
    return not context.logic.is_usual(anchor.guard if is_callers else found.write.place.frame.guard)


def _shown(anchor: Place, found: Overwrite) -> Place:
    """The write itself if it spoils what an earlier call of its own function saved."""
    write, saver = found.write.place, found.save.node.place
    is_same_function = saver and any(place.function is write.function for place in saver.stack())
    return write if write.is_checked and is_same_function else anchor


def _fix(context: Context, place: Place, group: list[Overwrite]) -> Fix | None:
    site = WriteSite(context, place)
    plain = site.out_of_place()
    if plain and plain.safe:
        return plain
    if not any(found.write.in_backward_of for found in group):
        if copy := save_a_copy(context, [(found.save, found.write) for found in group]):
            return copy
    first = site.copy_first([found.save for found in group])
    return first if first and (first.safe or not plain) else plain
