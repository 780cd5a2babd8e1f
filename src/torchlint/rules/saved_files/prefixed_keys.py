"""A state dict is saved through a wrapper and loaded without it, or the other way round.

`torch.compile` puts `_orig_mod.` before every key, and DataParallel and DistributedDataParallel put
`module.` there. A model that is wrapped differently finds none of its keys. The load raises or,
with `strict=False`, loads nothing.

Loads and saves are paired as for TL711, and the two models must be of one class, unless the file's
name is the same. The rule is quiet if some save that fits writes the expected keys, if anything may
rewrite the keys on their way, if the class has its own way to save or load, and in a `try`.

## Error

```text
Unexpected key(s) in state_dict: "module.weight"
```

## Example

```python
import tempfile

model = nn.Linear(4, 2)
parallel = nn.DataParallel(model)
with tempfile.NamedTemporaryFile() as file:
    torch.save(parallel.state_dict(), file.name)
    model.load_state_dict(torch.load(file.name))
```

## Use instead

```python
import tempfile

model = nn.Linear(4, 2)
parallel = nn.DataParallel(model)
with tempfile.NamedTemporaryFile() as file:
    torch.save(parallel.module.state_dict(), file.name)
    model.load_state_dict(torch.load(file.name))
```

## Fix safety

There is no fix. The cure belongs at the save, and the files that are already written keep their
keys. To read those, call `torch.nn.modules.utils.consume_prefix_in_state_dict_if_present` first.

## Known misses

- Models whose class cannot be traced, such as those from a registry.
- Wrappers that a framework adds, as `accelerator.prepare` does, and wrapped parts of a model.
- `strict=False`, unless the file's name is the same.
"""

from collections.abc import Iterator

from torchlint.analysis.query.saved_files.mismatches import Mismatch, exact_restores, mismatches
from torchlint.analysis.query.saved_files.project_files import SavedFiles
from torchlint.knowledge import saved_files as facts
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"(Unexpected|Missing) key\(s\) in state_dict: .(module|_orig_mod)\.",)


@rule("TL712", "state-dict-prefix", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    files, around = SavedFiles(context.module, context.project), context.surroundings
    for _, call in context.references.calls(*facts.LOADS):
        if not around.files_using(*facts.PREFIXES, kinds=("call",)):
            return
        if any(around.files_with_attribute(hook, "call") for hook in facts.KEY_HOOKS):
            return
        load = files.load(call)
        if exact_restores(load) and load.may_be_paired:
            for mismatch in mismatches(load, files.saves):
                restore = mismatch.restore.call
                yield Finding(
                    restore.node if restore.module is context.module else call,
                    _message(context, mismatch),
                    [
                        (mismatch.save.call, "saved here"),
                        (mismatch.wrapper, "wrapped here"),
                        (restore, "loaded here"),
                    ],
                )


def _message(context: Context, mismatch: Mismatch) -> str:
    receiver, saved = context.quote(mismatch.restore.receiver), mismatch.saved
    where = context.line(mismatch.save.call)
    wrapper = f"{mismatch.wrapper.callee.rpartition('.')[2]} ({context.line(mismatch.wrapper)})"
    if saved.prefix:
        return (
            f"the state dict is saved ({where}) through {wrapper}, so its keys start with "
            f"`{saved.prefix}` and {receiver} has none of them; save the state dict of the "
            f"wrapper's `.{saved.prefix[:-1]}`, or take the prefix off before this load"
        )
    prefix = mismatch.restore.models[0].prefix
    return (
        f"{receiver} comes from {wrapper} and expects keys that start with `{prefix}`, but the "
        f"state dict is saved ({where}) without; load it into the wrapper's `.{prefix[:-1]}`, or "
        "before wrapping"
    )
