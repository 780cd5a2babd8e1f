"""A training script never seeds torch.

Initial weights, dropout and shuffling then differ from run to run. The rule is off by default,
because that is often wanted.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).mean().backward()
optimizer.step()
```

## Use instead

```python
torch.manual_seed(0)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).mean().backward()
optimizer.step()
```

## Fix safety

There is no fix: where to seed, and whether each process needs its own seed, is a choice.

## Known misses

- Scripts that call a function of the project that the analysis does not follow.
- The generators of NumPy and `random`.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Function, Optimizer
from torchlint.analysis.query import callees
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL423", "unseeded-run", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    timeline = context.timeline
    step = next((step for step in timeline.steps if step.place.in_script), None)
    if not step or not timeline.backwards or type(step.optimizer) is not Optimizer:
        return
    if any(map(training.SEEDING.fullmatch, context.journal.by(Invocation, callees.name))):
        return
    earlier = timeline.between(timeline.unseen, None, step)
    anchor = step.optimizer.made.nearest_in_project()
    if anchor and not any(type(call.callee) is Function for call in earlier):
        yield Finding(
            anchor.node,
            "this script trains without seeding torch, so no run can be repeated; call "
            "torch.manual_seed before the model is made",
        )
