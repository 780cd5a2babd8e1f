"""Checkpointing is switched on by a method that this model does not have.

transformers' models have `gradient_checkpointing_enable()`, and diffusers' have
`enable_gradient_checkpointing()`. A plain module has neither. The call is usually behind an option,
so it raises only for the user who runs out of memory.

## Error

```text
object has no attribute 'gradient_checkpointing_enable'
```

## Example

```python
class Tower(nn.Module):
    def forward(self, x):
        return x.tanh()


Tower().gradient_checkpointing_enable()
```

## Use instead

```python
class Tower(nn.Module):
    def forward(self, x):
        return checkpoint(torch.tanh, x, use_reentrant=False)


Tower()(torch.randn(4, requires_grad=True)).sum().backward()
```

## Fix safety

There is no fix: a model may not support checkpointing at all.

## Known misses

- Models whose class, or one of whose bases, is out of sight and not one of those libraries'.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import (
    Class,
    Instance,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, queries
from torchlint.ir import nodes
from torchlint.knowledge import hugging_face
from torchlint.knowledge.hugging_face import ENABLER
from torchlint.rules.checkpointing.hugging_face import library_of
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERROR = rf"object has no attribute '({'|'.join(ENABLER.values())})'"


@rule("TL220", "checkpointing-method-missing", __doc__, errors=(_ERROR,))
def check(context: Context) -> Iterator[Finding]:
    for place, name, library in missing_enablers(context.journal):
        if not context.at(place).surroundings.files_with_attribute(name, "store", "own-store"):
            advice = "call torch's checkpoint in its forward"
            yield Finding(
                place.node,
                f"this {library + ' model' if library else 'module'} has no `{name}()`, so the "
                "call raises AttributeError; "
                f"{f'call `{ENABLER[library]}()`' if library else advice}",
            )


def missing_enablers(journal: Journal) -> Iterator[tuple[Place, str, str]]:
    """Each call of an enabler that its model lacks, its name, and the model's library if any."""
    wanted = hugging_face.ENABLER.values()
    for call in callees.calls(journal, *(f".{name}" for name in wanted)):
        model, name, place = callees.receiver(call), callees.name(call), call.place
        library = _maker(model)
        if library is None or hugging_face.ENABLER.get(library) == name or callees.function(call):
            continue
        is_probing = nodes.names_in(place.code) & {"hasattr", "AttributeError", "Exception"}
        is_sure = journal.logic.must_happen(place.guard, call.guard)
        if place.in_project and is_sure and not is_probing:
            yield place, name, library


def _maker(model: Value) -> str | None:
    """The library of a model, "" for a plain module, or None if it may have any method."""
    if type(model) is Unknown:
        is_custom = model.call is not None and "trust_remote_code" in model.call.keywords
        return None if is_custom else library_of(model) or None
    if type(model) is not Instance or not model.network or not model.cls:
        return None
    mro = model.cls.mro or []
    classes = [base for base in mro if type(base) is Class]
    bases = queries.library_bases(model.cls)
    is_open = any("__getattr__" in (base.scope.definitions or ()) for base in classes)
    if is_open or len(classes) + len(bases) < len(mro):
        return None
    others = [base for base in bases if not base.startswith("torch.nn.")]
    return (library_of(model.cls) or None) if len(others) == 1 else None if others else ""
