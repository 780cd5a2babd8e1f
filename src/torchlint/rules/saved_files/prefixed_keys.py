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

- Models whose class cannot be traced, such as those that a library builds.
- Wrappers that a framework adds, as `accelerator.prepare` does, and wrapped parts of a model.
- `strict=False`, unless the file's name is the same.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import YES, Const
from torchlint.analysis.query import callees, statements
from torchlint.analysis.query.saved_files.downloads import is_downloaded
from torchlint.analysis.query.saved_files.loads import Load, Restore, loads
from torchlint.analysis.query.saved_files.models import Model
from torchlint.core.diagnostics import EVIDENCE, Fact
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts
from torchlint.rules import pairing
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"(Unexpected|Missing) key\(s\) in state_dict: .(module|_orig_mod)\.",)
_SAVES_STATE = "saves a state dict"
# Traits: whether it has a prefix in some runs or in none, or may have any.
_WRAPPED, _PLAIN, _UNKNOWN = "wrapped", "plain", "unknown"


def _state_dicts(context: Context) -> Iterator[Fact]:
    for save in pairing.saves_of(context):
        traits = pairing.traits_of(context, save)
        for keys, models in save.state_dicts():
            wrapped = next((model for model in models if model.prefix), None)
            own = [_WRAPPED if wrapped else _PLAIN, *(f"prefix {m.prefix}" for m in models)]
            if not models or not all(model.identity or model.prefix for model in models):
                own += [_UNKNOWN, pairing.model_at(keys, "")]
            wording = f"saved ({context.line(save.place)}) without a wrapper"
            places = [(save.place, "saved here")]
            if wrapped:
                wording = (
                    f"saved ({context.line(save.place)}) through {_wrapper(context, wrapped)}, so "
                    f"its keys start with `{wrapped.prefix}`"
                )
                places.append((wrapped.wrappers[0].place, "wrapped here"))
            related = pairing.related(context, *places)
            yield pairing.fact(_SAVES_STATE, (*traits, f"at {keys}", *own), wording, related)


@rule("TL712", "state-dict-prefix", __doc__, errors=_ERRORS, records=_state_dicts)
def check(context: Context) -> Iterator[Finding]:
    for load in loads(context.journal):
        for restore in load.restores:
            if _is_exact(context, load, restore) and not is_downloaded(load.origins, load.call):
                yield from _findings(context, load, restore)


def _findings(context: Context, load: Load, restore: Restore) -> Iterator[Finding]:
    """A wrapper that is optional on both sides is taken to be on both or on neither."""
    call, at = restore.calls[0], f"at {restore.keys}"
    expected = sorted({model.prefix for model in restore.models})
    wrong: list[pairing.Traits] = [(at,)] if any(expected) else [(at, _WRAPPED)]
    right = [f"prefix {prefix}" for prefix in expected] if any(expected) else [_PLAIN]
    identities = dict.fromkeys([*(model.identity for model in restore.models), ""])
    alike: list[pairing.Traits] = [(pairing.model_at(restore.keys, one),) for one in identities]
    by_name, by_content = pairing.pairings(context, load)
    # A lenient load is how other people's weights are usually taken.
    strict = [(by_content, alike[:-1])] if all(map(_is_strict, restore.calls)) else []
    wrapper = next((model.wrappers[0].place for model in restore.models if model.prefix), None)
    for paired, models in [(by_name, alike), *strict]:
        # If any save may write what fits, that may be the file which is meant.
        fitting = pairing.combined(paired.possible, alike, [(at, r) for r in (*right, _UNKNOWN)])
        if paired.shown:
            yield Finding(
                (call if call.place.module is load.call.place.module else load.call).place.node,
                _message(context, restore),
                [(wrapper, "wrapped here"), (call.place, "loaded here")],
                needs=pairing.facts(_SAVES_STATE, pairing.combined(paired.shown, models, wrong)),
                unless=pairing.facts(_SAVES_STATE, fitting),
            )


def _is_exact(context: Context, load: Load, restore: Restore) -> bool:
    """Whether a restore is into a known model, of keys that nothing may have rewritten."""
    around = context.at(load.call.place).surroundings
    return (
        bool(restore.models)
        and all(model.identity for model in restore.models)
        and not load.may_be_edited(restore.keys)
        and not any(
            type(outer) is nodes.Try
            for call in restore.calls
            for outer in statements.ancestors(call.place)
        )
        and not any(around.files_with_attribute(hook, "call") for hook in facts.KEY_HOOKS)
    )


def _is_strict(call: Invocation) -> bool:
    strict = call.call.get(1 if callees.method(call) else -1, "strict") or YES
    return type(strict) is Const and strict.value is True


def _wrapper(context: Context, model: Model) -> str:
    name, place = model.wrappers[0]
    return f"{name.rpartition('.')[2]} ({context.line(place)})"


def _message(context: Context, restore: Restore) -> str:
    call = restore.calls[0]
    written = (call.place.inputs or [])[0 if callees.method(call) else 1 :]
    receiver = context.quote(written[0][0]) if written else "the model"
    if wrapped := next((model for model in restore.models if model.prefix), None):
        return (
            f"{receiver} comes from {_wrapper(context, wrapped)} and expects keys that start with "
            f"`{wrapped.prefix}`, but the state dict is {EVIDENCE}; load it into the wrapper's "
            f"`.{wrapped.prefix[:-1]}`, or before wrapping"
        )
    return (
        f"the state dict is {EVIDENCE} and {receiver} has none of them; save the state dict of "
        "the model inside the wrapper, or take the prefix off before this load"
    )
