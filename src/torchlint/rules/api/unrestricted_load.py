"""`torch.load` is called without `weights_only`, for a target on which that runs code in the file.

Before torch 2.6 the default is to unpickle anything, so loading a checkpoint runs whatever its
author put there. The rule needs a target from 1.13, which added the keyword, to 2.5. With no target
it is quiet, because the default of current releases is safe; TL512 covers that case. The example
brings the old default back through torch's own switch.

Most loads are of a project's own files, so a report is
[held back](../configuration.md#findings-that-are-held-back) unless the file is seen to be
downloaded. Selecting `TL506` or `TL5` reports every load.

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

`weights_only=True` is unsafe: it raises for a file that holds objects of other classes, such as a
whole model. For a file that you trust, write `weights_only=False`. Where the project is seen to
save such an object, the fix writes `False` if the file's name is the same, and there is no fix if
it may be.

## Known misses

- Calls with `*args`, or with `**kwargs` other than a dict that is written out in the same file.
- Calls that choose a `pickle_module`.
"""

from collections.abc import Iterator

from torchlint.core.diagnostics import Fact
from torchlint.knowledge.saved_files import SAFE_SINCE
from torchlint.rules.api import loads
from torchlint.rules.api.targets import dotted
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


def _records(context: Context) -> Iterator[Fact]:
    if loads.is_known_to_run_code(context.environment.releases()):
        yield from loads.recorded(context)


@rule("TL506", "unrestricted-load", __doc__, fix="unsafe", records=_records, is_advice=True)
def check(context: Context) -> Iterator[Finding]:
    torch = context.environment.releases()
    if loads.is_known_to_run_code(torch):
        oldest = torch.oldest if torch.oldest and torch.oldest < SAFE_SINCE else None
        yield from loads.findings(
            context,
            f"on torch {dotted(oldest) if oldest else 'before 2.6'}, which this project supports, "
            "`torch.load` runs any code in the file",
            "pass weights_only=True, or False if you trust the file",
            only_downloads=True,
        )
