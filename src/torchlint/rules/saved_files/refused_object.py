"""`torch.load` reads a file in which the project saves an object that `weights_only` refuses.

Since torch 2.6 a load accepts only tensors, numbers, strings and plain containers unless it is told
otherwise. A checkpoint that holds the parsed arguments, a NumPy value, an optimizer or a whole
model is still written, and the run fails when it is resumed.

A load is paired with the saves whose file has its name, or that hold the keys which it reads. It is
reported if all of them hold such an object. The rule is quiet when the requirements rule out torch
2.6, when the program allows classes with `add_safe_globals` or `safe_globals` or sets
`TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD`, and in a `try` that expects the failure.
Its report takes the place of TL506's and TL512's.

## Error

```text
Weights only load failed
```

## Example

```python
import argparse
import tempfile

options, model = argparse.Namespace(rate=0.1), nn.Linear(4, 2)
with tempfile.NamedTemporaryFile() as file:
    torch.save({"model": model.state_dict(), "options": options}, file.name)
    model.load_state_dict(torch.load(file.name)["model"])
```

## Use instead

```python
import argparse
import tempfile

options, model = argparse.Namespace(rate=0.1), nn.Linear(4, 2)
with tempfile.NamedTemporaryFile() as file:
    torch.save({"model": model.state_dict(), "options": vars(options)}, file.name)
    model.load_state_dict(torch.load(file.name)["model"])
```

## Fix safety

`weights_only=False` also reads the files that are already saved. It is unsafe, because the load
then runs whatever code is in the file. There is no fix where the call asks for `weights_only=True`,
or where the project supports a torch before 1.13, which lacks the keyword.

## Known misses

- A load that reads one key, unless that key holds the object or the state dict of the same class.
- Objects whose making cannot be traced, such as a configuration that a framework hands in, or the
  result of NumPy arithmetic.
- Files that a framework or another project writes, and saves in an entry that is cut short.
"""

from collections.abc import Iterator

from torchlint.analysis.model.places import Call, Place
from torchlint.analysis.model.values import Const
from torchlint.analysis.query import statements
from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.saved_files.downloads import is_downloaded
from torchlint.analysis.query.saved_files.loads import loads
from torchlint.core.diagnostics import EVIDENCE, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts
from torchlint.rules import pairing
from torchlint.rules.context import Context, File, Finding
from torchlint.rules.rule import rule


@rule(
    "TL711",
    "saved-object-refused",
    __doc__,
    fix="unsafe",
    errors=(r"Weights only load failed", r"WeightsUnpickler error"),
    replaces=("TL506", "TL512"),
    records=pairing.objects,
)
def check(context: Context) -> Iterator[Finding]:
    for load in loads(context.journal):
        call, place = load.call.call, load.call.place
        paired = [each for each in pairing.pairings(context, load) if each.shown]
        if not paired or not _is_restricted(context, call) or _is_provided_for(context, place):
            continue
        is_asked_for = "weights_only" in call.keywords
        when = "with weights_only=True" if is_asked_for else "from torch 2.6 on"
        for each in () if is_downloaded(load.origins, load.call) else paired:
            yield Finding(
                place.node,
                f"the file holds the object {EVIDENCE}, so this load raises {when}; save only "
                "tensors and plain values, or pass weights_only=False for a file that you trust",
                fix=None if is_asked_for else _fix(context, place.node),
                needs=pairing.facts(pairing.SAVES_OBJECT, each.shown),
                unless=pairing.facts(pairing.SAVES_PLAIN_VALUES, each.possible),
            )


def _fix(context: Context, call: nodes.Node) -> Fix | None:
    if context.environment.releases().declared_before(facts.KEYWORD_SINCE):
        return None
    if type(call) is not nodes.Call or call.keyword("**"):
        return None  # another caller may pass the keyword
    edit = context.edit.expression(call, codemods.set_keyword("weights_only", "False"))
    return make_fix("pass `weights_only=False`", edit, safe=False)


def _is_restricted(context: Context, call: Call) -> bool:
    if given := call.keywords.get("weights_only"):
        return type(given) is Const and given.value is True
    if call.get(2, "pickle_module") or call.more_keywords or call.unplaced:
        return False
    around = context.at(call.place).surroundings
    is_default = context.environment.releases().may_be_from(facts.SAFE_SINCE)
    return is_default and not around.runs_with(*around.files_with_word(facts.LIFTING_VARIABLE))


def _is_provided_for(context: Context, place: Place) -> bool:
    """Whether the program allows classes, expects the failure, or loads so only on an old torch."""
    file = context.at(place)
    allowing = file.surroundings.files_using(*facts.ALLOWING, kinds=("call",))
    return (
        file.surroundings.runs_with(*allowing)
        or _is_fallback(file, place.node)
        or any(
            handler.caught and "UnpicklingError" in nodes.names_in(handler.caught)
            for caller in place.stack()
            for outer in statements.ancestors(caller)
            if type(outer) is nodes.Try
            for handler in outer.handlers
        )
    )


def _is_fallback(file: File, call: nodes.Node) -> bool:
    written = [reference.call for reference in file.references.to(facts.LOADS)]
    plain = plain_references(file.references, file.project, facts.LOADS)
    return call in written and all(reference.call is not call for reference in plain)
