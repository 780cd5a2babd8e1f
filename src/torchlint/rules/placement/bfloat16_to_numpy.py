"""A bfloat16 tensor becomes a NumPy array.

NumPy has no such dtype. The tensor may come from a cast, from a model that was cast, or from an
operator under autocast.

## Error

```text
Got unsupported ScalarType BFloat16
```

## Example

```python
with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
    scores = nn.Linear(4, 2)(torch.ones(2, 4))
scores.numpy()
```

## Use instead

```python
with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):
    scores = nn.Linear(4, 2)(torch.ones(2, 4))
scores.float().numpy()
```

## Fix safety

Unsafe: in a run where the tensor has another dtype, `.float()` changes that of the array.

## Known misses

- A dtype or an autocast that a setting of unknown value chooses, or that a caller out of sight
  turns on.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.placement_events import Conversion
from torchlint.analysis.model.places import Place
from torchlint.analysis.query import moves
from torchlint.analysis.query.conversions import in_project
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.to_numpy import call_first


@rule("TL707", "bfloat16-to-numpy", __doc__, fix="unsafe", errors=("ScalarType BFloat16",))
def check(context: Context) -> Iterator[Finding]:
    faulty = dict(in_bfloat16(context.journal))
    for event, cause in faulty.items():
        yield Finding(
            event.place.node,
            f"{context.quote(event.place)} {context.raises(event, event.place)}, as "
            f"{context.quote(cause)} ({context.line(cause)}) makes the tensor bfloat16, which "
            "NumPy lacks; call .float() first",
            [(cause, "bfloat16 from here")],
            call_first(context, event.place, faulty, "float", safe=False),
            runs=event.guard,
        )


def in_bfloat16(journal: Journal) -> Iterator[tuple[Conversion, Place]]:
    """The conversions of bfloat16, each with the cast or the autocast that gave that dtype."""
    seen = moves.Moves(journal)
    for event in in_project(journal):
        dtype, cause = event.placement.dtype(), event.placement.dtype_from
        if dtype == "model" and (cast := seen.cast(event.placement, event)):
            cause, dtype = cast
        if dtype == "bfloat16" and cause and not moves.allows_for_dtypes(event.place):
            if journal.logic.can_happen(event.place.guard, event.guard):
                yield event, cause
