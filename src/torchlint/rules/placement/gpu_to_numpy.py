"""A tensor that may be on a GPU becomes a NumPy array.

NumPy reads only the CPU's memory. The rule covers `.numpy()`, `np.array` and `np.asarray`,
comparisons such as `np.allclose`, and NumPy's reductions of a list of tensors. A report is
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
from torchlint.analysis.query import moves
from torchlint.analysis.query.conversions import in_project
from torchlint.ir import nodes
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
        )


def on_gpu(journal: Journal) -> Iterator[tuple[Conversion, Place]]:
    """The conversions on a GPU, each with the call that moved the tensor or its model."""
    seen = moves.Moves(journal)
    for event in in_project(journal):
        move = seen.off_cpu(event.placement, event)
        if move and (
            _always_follows(journal, event, move) or not moves.allows_for_devices(event.place)
        ):
            if journal.logic.can_happen(
                event.place.guard, journal.logic.both(event.guard, move.guard)
            ):
                yield event, move


def _always_follows(journal: Journal, event: Conversion, move: Place) -> bool:
    """Whether every run that calls `.cuda()` gets here, with no branch that moves it back."""
    is_cuda = type(move.node) is nodes.Call and getattr(move.node.function, "name", "") == "cuda"
    return is_cuda and journal.logic.implies(move.guard, event.guard)
