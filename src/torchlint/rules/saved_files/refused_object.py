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
- Files that a framework or another project writes.
"""

from collections.abc import Iterator

from torchlint.analysis.query.fallbacks import plain_references
from torchlint.analysis.query.references import Reference
from torchlint.analysis.query.saved_files.project_files import SavedFiles
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts
from torchlint.rules.api.loads import is_left_to_default
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


@rule(
    "TL711",
    "saved-object-refused",
    __doc__,
    fix="unsafe",
    errors=(r"Weights only load failed", r"WeightsUnpickler error"),
    replaces=("TL506", "TL512"),
)
def check(context: Context) -> Iterator[Finding]:
    files = SavedFiles(context.module, context.project)
    for call in _restricted_loads(context):
        sources = files.sources(call)
        if sources and all(save.refused for save in sources) and (part := sources[0].refused):
            if not call.keyword("weights_only") and files.is_default_lifted:
                continue
            when = "with weights_only=True" if call.keyword("weights_only") else "from torch 2.6 on"
            yield Finding(
                call,
                f"the file holds the object {context.quote(part)} ({context.line(part)}), so this "
                f"load raises {when}; save only tensors and plain values, or pass "
                "weights_only=False for a file that you trust",
                [(part, "the object"), (sources[0].call, "saved here")],
                _fix(context, call),
            )


def _fix(context: Context, call: nodes.Call) -> Fix | None:
    lacks_keyword = context.environment.releases().declared_before(facts.KEYWORD_SINCE)
    if lacks_keyword or call.keyword("weights_only"):
        return None
    edit = context.edit.expression(call, codemods.set_keyword("weights_only", "False"))
    return make_fix("pass `weights_only=False`", edit, safe=False)


def _restricted_loads(context: Context) -> Iterator[nodes.Call]:
    is_default = context.environment.releases().may_be_from(facts.SAFE_SINCE)
    for reference in plain_references(context.references, context.project, facts.LOADS):
        if (call := reference.call) and not _expects_refusal(reference):
            given = call.keyword("weights_only")
            is_asked_for = given and getattr(given.value, "value", None) is True
            if is_asked_for or (is_default and is_left_to_default(context, reference, call)):
                allowing = context.surroundings.files_using(*facts.ALLOWING, kinds=("call",))
                if not context.surroundings.runs_with(*allowing):
                    yield call


def _expects_refusal(reference: Reference) -> bool:
    return any(
        handler.caught and "UnpicklingError" in nodes.names_in(handler.caught)
        for outer in reference.path
        if type(outer) is nodes.Try
        for handler in outer.handlers
    )
