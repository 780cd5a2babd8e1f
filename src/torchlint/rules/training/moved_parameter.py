"""A new parameter is moved or cast before it is stored on the module.

`to`, `cuda` and `half` return a plain tensor whenever they have to copy. The module does not
register it, so it is neither trained nor saved. Code that works on a CPU can fail on a GPU.

## Example

```python
class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(torch.ones(4)).to(torch.float64)


assert list(Scale().parameters())
```

## Use instead

```python
class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(torch.ones(4).to(torch.float64))


assert list(Scale().parameters())
```

## Fix safety

Unsafe: the parameter starts to train, and `state_dict()` gains a key that old checkpoints lack.

## Known misses

- Parameters whose data was given a device or a dtype already, or is computed from a tensor that was
  passed in, since the move may then do nothing.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Tensor
from torchlint.analysis.query import queries
from torchlint.analysis.query.queries import placement_of, tensor_of
from torchlint.core.diagnostics import Edit, Fix
from torchlint.fixes.editor import make_fix
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL413", "parameter-moved-before-storing", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    for store in context.events(Store):
        moved = store.value
        if type(moved) is not Tensor or moved.storage.made_by not in training.COPYING_MOVES:
            continue
        move = moved.storage.place
        if not move or not move.inputs or not store.place.in_project:
            continue
        parameter = move.inputs[0][1]
        if type(parameter) is not Tensor or not queries.is_module(store.owner):
            continue
        storage = parameter.storage
        is_loose = storage.made_by == "Parameter" and storage.owner is None
        if is_loose and parameter.history.needs_grad and storage.place:
            if not _may_be_placed_already(storage.place):
                yield Finding(
                    move.node,
                    f"`.{moved.storage.made_by}()` turns the parameter into a plain tensor when "
                    f"it copies, so `{store.name}` is neither trained nor saved; move the data "
                    "inside nn.Parameter(...)",
                    fix=partial(_move_inside, context, move.node, storage.place.node),
                )


def _may_be_placed_already(construction: Place) -> bool:
    inputs = construction.inputs or []
    data = tensor_of(inputs[1][1]) if len(inputs) > 1 else None
    if data is None or data.storage.place is None:
        return True
    placement = placement_of(data)
    if placement.is_cast or placement.device != "default":
        return True
    maker = data.storage.place.node
    return type(maker) is nodes.Call and bool(maker.keyword("device") or maker.keyword("dtype"))


def _move_inside(context: Context, move: nodes.Node, construction: nodes.Node) -> Fix | None:
    if type(construction) is not nodes.Call or construction.start != move.start:
        return None
    text, data = context.at(move).module.source.text, construction.arguments[0]
    method = text[construction.end : move.end]
    if data.keyword not in ("", "data") or not method.startswith("."):
        return None
    value = context.text(data.value)
    if not isinstance(data.value, nodes.Name | nodes.Attribute | nodes.Call | nodes.Subscript):
        value = f"({value})"
    edit = Edit(
        data.value.start, move.end, value + method + text[data.value.end : construction.end]
    )
    return make_fix("move the data instead", edit, safe=False)
