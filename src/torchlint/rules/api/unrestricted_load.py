"""`torch.load` is called without `weights_only`, for a target on which that runs code in the file.

Before torch 2.6 the default is to unpickle anything, so loading a checkpoint runs whatever its
author put there. The rule needs a target from 1.13, which added the keyword, to 2.5. With no target
it is quiet, because the default of current releases is safe. The example brings the old default
back through torch's own switch.

## Example

```python
import io
import os
import pickle

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"


class Payload:
    def __reduce__(self):
        return os.getpid, ()


file = io.BytesIO()
torch.save(Payload(), file)
try:
    loaded = torch.load(io.BytesIO(file.getvalue()))
except pickle.UnpicklingError:
    loaded = None
assert loaded != os.getpid()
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
whole model. For a file that you trust, write `weights_only=False`.

## Known misses

- Calls with `*args`, or with `**kwargs` other than a dict that is written out in the same file.
- Calls that choose a `pickle_module`.
"""

from collections.abc import Iterator

from torchlint.analysis.fallbacks import is_fallback
from torchlint.analysis.references import Reference
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.api.targets import dotted
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_KEYWORD_SINCE, _SAFE_SINCE = (1, 13), (2, 6)
_DECIDING = {"weights_only", "pickle_module", "*"}


@rule("TL506", "unrestricted-load", __doc__, fix="unsafe")
def check(context: Context) -> Iterator[Finding]:
    target = context.environment.torch
    if target is None or not _KEYWORD_SINCE <= target < _SAFE_SINCE:
        return
    for reference, call in context.references.calls("torch.load", "torch.serialization.load"):
        keywords = [given.keyword for given in call.arguments]
        if _DECIDING.isdisjoint(keywords) and keywords.count("") < 3:
            if not _may_hide_it(context, reference, call) and not is_fallback(
                context.references, reference
            ):
                edit = context.edit.expression(call, codemods.set_keyword("weights_only", "True"))
                yield Finding(
                    call,
                    f"on torch {dotted(target)}, which this project supports, `torch.load` will "
                    "run any code in the file; pass weights_only=True, or False if you trust it",
                    fix=make_fix("pass `weights_only=True`", edit, safe=False),
                )


def _may_hide_it(context: Context, reference: Reference, call: nodes.Call) -> bool:
    """Whether a `**` argument may hold the keyword."""
    for given in call.arguments:
        if given.keyword == "**":
            if type(given.value) is not nodes.Name or "weights_only" in context.module.source.text:
                return True
            bindings = context.references.bindings(given.value.name, reference.path)
            values = [getattr(binding, "value", None) for binding in bindings]
            if not values or any(
                type(v) is not nodes.DictDisplay or None in v.keys for v in values
            ):
                return True
    return False
