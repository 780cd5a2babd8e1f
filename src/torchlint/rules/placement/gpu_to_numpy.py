"""A tensor that may be on a GPU becomes a NumPy array.

NumPy reads only the CPU's memory. The rule covers `.numpy()`, NumPy's common functions,
assignments to a row or a slice of an array, scikit-learn's metrics and pyplot's plots. A report is
[held back](../configuration.md#findings-that-are-held-back) if a test makes the move, or if the
function that makes it has returned and no program is seen to run into the error.

## Error

```text
device type tensor to numpy
```

## Example

```python
device = "meta"
with torch.no_grad():
    scores = nn.Linear(4, 2).to(device)(torch.ones(2, 4, device=device))
scores.numpy()
```

## Use instead

```python
device = "cuda" if torch.cuda.is_available() else "cpu"
with torch.no_grad():
    scores = nn.Linear(4, 2).to(device)(torch.ones(2, 4, device=device))
scores.cpu().numpy()
```

## Fix safety

`.cpu()` does nothing on the CPU, so adding it is safe where the value is a tensor for every caller.
There is no fix where NumPy gets a list.

## Known misses

- Tensors and models that are moved out of sight.
- `x.to(target)`, where nothing shows whether `target` is a device or a dtype.
"""

from collections.abc import Iterator
from functools import partial

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import options_of
from torchlint.analysis.query import moves, queries
from torchlint.analysis.query.conversions import in_project
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import programs
from torchlint.rules.rule import rule
from torchlint.rules.to_numpy import call_first


@rule("TL704", "gpu-tensor-to-numpy", __doc__, fix="safe", errors=(r"device type tensor to numpy",))
def check(context: Context) -> Iterator[Finding]:
    faulty = dict(on_gpu(context.journal))
    for event, move in faulty.items():
        yield Finding(
            event.place.node,
            f"{context.quote(event.place)} will raise on a GPU, as it gets a tensor on the device "
            f"that {context.line(move)} chose; call .cpu() first",
            [(move, "moved here")],
            partial(call_first, context, event.place, faulty, "cpu", safe=True),
            programs.unless_certain(move, event.place),
            runs=event.guard,
        )


def on_gpu(journal: Journal) -> Iterator[tuple[Conversion, Place]]:
    """The conversions on a GPU, each with the call that moved the tensor or its model."""
    seen, logic = moves.Moves(journal), journal.logic
    for event in in_project(journal):
        if (move := seen.off_cpu(event.placement, event)) and not _is_moved_back(journal, event):
            on_gpu = moves.runs_on_gpu(journal, event.place, event.place.guard)
            if logic.can_happen(on_gpu, logic.both(event.guard, move.guard)):
                yield event, move


def _is_moved_back(journal: Journal, event: Conversion) -> bool:
    """Whether other runs have called `.cpu()`, under a test that may be one of the device."""
    options = (option for _, given in event.place.inputs or () for option in options_of(given))
    return any(
        queries.placement_of(tensor).device == "cpu"
        for guard, option in options
        if (tensor := queries.tensor_of(option)) and not journal.logic.overlap(guard, event.guard)
    )
