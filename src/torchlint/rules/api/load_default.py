"""`torch.load` is called without `weights_only`, and the project may run on any torch.

Before torch 2.6 the call runs any code in the file. Since then it raises for a file that holds
objects of other classes. The rule covers projects with no target, or one before 1.13, and leaves
the targets from 1.13 to 2.5 to TL506. It is off by default, because a current torch is safe. The
example brings the old default back through torch's own switch.

## Example

```python
import io
import os
import pickle
from contextlib import suppress

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"


class Payload:
    def __reduce__(self):
        return exec, ("import os; os.environ['PAYLOAD_RAN'] = '1'",)


download = io.BytesIO(pickle.dumps(Payload(), protocol=2))
with suppress(pickle.UnpicklingError, RuntimeError):
    torch.load(download)
assert "PAYLOAD_RAN" not in os.environ
```

## Use instead

```python
import io

file = io.BytesIO()
torch.save({"weight": torch.ones(2)}, file)
loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
```

## Fix safety

`weights_only=True` is unsafe: it raises for a file that holds objects of other classes. There is no
fix for a target before 1.13, which lacks the keyword. Objects that the project saves count as they
do for TL506.

## Known misses

- The same as for TL506.
"""

from collections.abc import Iterator

from torchlint.knowledge.saved_files import SAFE_SINCE
from torchlint.rules import pairing
from torchlint.rules.api import loads
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule(
    "TL512",
    "load-default-varies",
    __doc__,
    fix="unsafe",
    default=False,
    records=pairing.objects,
    is_advice=True,
)
def check(context: Context) -> Iterator[Finding]:
    torch = context.environment.releases()
    if not torch.surely_from(SAFE_SINCE) and not loads.is_known_to_run_code(torch):
        yield from loads.findings(
            context,
            "before torch 2.6, `torch.load` runs any code in the file",
            "pass weights_only=True (torch 1.13 and newer), or False if you trust the file",
        )
