"""A float32 tensor reaches a layer or a matrix product of a model in half precision.

`model.half()` casts parameters and buffers. A tensor that is made without a dtype, or cast to
float32 and not back, stays float32, and so does whatever it is added to. That is no error until a
linear layer, a convolution or a matrix product gets it. Under autocast, those cast it themselves.

The rule applies if a program is seen to cast a model of this class to float16 or bfloat16, or to
load it with a dtype.

## Error

```text
must have the same dtype
```

## Example

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.linspace(0, 1, 4, device=x.device))


Ramp(4, 4).bfloat16()(torch.ones(2, 4).bfloat16())
```

## Use instead

```python
class Ramp(nn.Linear):
    def forward(self, x):
        return super().forward(x + torch.linspace(0, 1, 4, device=x.device).to(x.dtype))


Ramp(4, 4).bfloat16()(torch.ones(2, 4).bfloat16())
```

## Fix safety

There is no fix. Where to round is a choice about precision.

## Known misses

- Layers that are out of sight or were built with a dtype of their own.
- Functions that test a dtype.
- Files in which a Hugging Face model keeps some layers in float32.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Definition, Journal
from torchlint.analysis.model.logic import FALSE
from torchlint.analysis.model.placement import HALVES, WIDE
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.knowledge import placement as facts
from torchlint.knowledge.errors import MIXED_DTYPES
from torchlint.rules.context import Context, Finding
from torchlint.rules.placement import programs
from torchlint.rules.placement.dtypes import DtypeMismatch, is_reached, mismatches
from torchlint.rules.placement.operands import quote_use
from torchlint.rules.rule import rule


@rule("TL706", "float32-in-half-model", __doc__, errors=(MIXED_DTYPES,), records=programs.casts)
def check(context: Context) -> Iterator[Finding]:
    for mismatch in singles(context.journal):
        made, use, cast = mismatch.made, mismatch.mixture.place, mismatch.cast
        if made.in_project and not keeps_layers_single(made.module.ir):
            is_default = cast and mismatch.mixture.fixed.dtypes[0] == "default"
            is_half = cast or is_loaded_with_dtype(context.journal)
            yield Finding(
                made.node,
                f"{context.quote(made)} is float32 whatever the model's dtype is, so "
                f"{quote_use(context, mismatch.mixture)} ({context.line(use)}) will raise in half "
                "precision; cast it to the model's dtype before that",
                [(use, "needs the model's dtype"), (cast.place if cast else None, "cast here")],
                hold=programs.under_default_dtype(context) if is_default else None,
                needs=() if is_half else programs.done_to(programs.CASTS_TO_HALF, use)[:1],
                runs=context.journal.logic.both(mismatch.mixture.guard, cast.place.guard)
                if cast
                else FALSE,
            )


def singles(journal: Journal) -> Iterator[DtypeMismatch]:
    """The float32 operands. Without a `cast`, only a program in half precision is harmed.

    There is one for each expression and entry.
    """
    found = set()
    for mismatch in mismatches(journal, WIDE):
        cast, key = mismatch.cast, (mismatch.made.node, mismatch.mixture.place.stack()[0].node)
        if cast.dtype in HALVES if cast else _is_made_by_model(mismatch):
            if key not in found and is_reached(journal, mismatch):
                found.add(key)
                yield mismatch


def _is_made_by_model(mismatch: DtypeMismatch) -> bool:
    """A cast of the model's own input is left out: it shows that the model is meant for float32."""
    made, use = mismatch.made, mismatch.mixture
    given = [tensor for _, value in made.inputs or [] for tensor in queries.tensors(value)]
    is_direct = any(value is made.result for _, value in use.place.inputs or [])
    return (
        (made.in_forward or made.in_constructor)
        and use.place.in_forward
        and not (given and is_direct)
    )


def is_loaded_with_dtype(journal: Journal) -> bool:
    """Whether the file's models inherit a `from_pretrained` that takes a dtype."""
    classes = [found.cls for found in journal.all(Definition)]
    bases = {base for cls in classes for base in cls.project_mro}
    loaders = (n for b in bases for n in (b.scope.definitions or {}).get("from_pretrained", ()))
    return any(type(node) is nodes.Function and _sets_dtype(node) for node in loaders)


def _sets_dtype(loader: nodes.Function) -> bool:
    texts = {node.value for node in nodes.find(nodes.Literal, loader)}
    keywords = {parameter.name for parameter in loader.parameters} | texts
    return not keywords.isdisjoint(("dtype", "torch_dtype"))


def keeps_layers_single(module: nodes.Module) -> bool:
    """Whether one of a file's models names layers that stay in float32 when it is loaded."""
    return any(
        type(statement) is nodes.Assign
        and type(statement.value) is nodes.Display
        and bool(statement.value.items)
        and not facts.KEPT_IN_FLOAT32.isdisjoint(nodes.names_in(*statement.targets))
        for cls in module.body
        if type(cls) is nodes.Class
        for statement in cls.body
    )
