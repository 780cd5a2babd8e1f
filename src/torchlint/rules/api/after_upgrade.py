"""The code is right for the project's target, and a later torch or torchvision deprecates it.

These are the reports that TL501 to TL505, TL507 and TL508 hold back for an old target. They list
what an upgrade will take, so the rule is off by default. The example has the target 2.0.

## Example

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    nn.utils.weight_norm(nn.Linear(4, 4))
assert not caught
```

## Use instead

```python
import warnings

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
assert not caught
```

## Fix safety

There is no fix, since the target may lack the replacement. Raise the target, and those rules fix
what they can.

## Known misses

- Those of the rules that it draws on.
"""

from collections.abc import Iterator

from torchlint.rules.api import old_names, vision
from torchlint.rules.api.checkpoints import implicit_modes
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule("TL513", "deprecated-after-target", __doc__, default=False, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    if not {"torch", "torchvision"}.isdisjoint(context.environment.declared):
        reported = {finding.node for finding in _findings(context)}
        for finding in _findings(context.without_targets(*context.environment.declared)):
            if finding.node not in reported:
                yield Finding(finding.node, f"after an upgrade: {finding.message}", finding.related)


def _findings(context: Context) -> Iterator[Finding]:
    for status in old_names.PROBLEMS:
        yield from old_names.findings(context, status)
    yield from implicit_modes(context)
    yield from vision.pretrained_flags(context)
    yield from vision.to_tensor_uses(context)
