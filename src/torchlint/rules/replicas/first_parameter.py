"""`forward` takes the first of `parameters()`, which is empty in a DataParallel replica.

A replica holds its weights as plain attributes. One GPU or a CPU never replicates, so ordinary
tests pass. Trainer libraries wrap models themselves, so the rule needs no sight of a DataParallel
call. It follows methods, properties, helpers and base classes, and is silent where the error is
handled.

`self.dtype` is no way out: on a transformers 5 model it does the same thing. That is reported too,
unless the project's requirements keep transformers below 5.

It is [held back](../configuration.md#findings-that-are-held-back) where the project uses several
GPUs only in another way.

## Error

```text
Caught StopIteration in replica 0
```

## Example

```python
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        return self.project(x.to(next(self.parameters()).dtype))


nn.DataParallel(Encoder())(torch.randn(2, 4))
```

## Use instead

```python
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x):
        return self.project(x.to(self.project.weight.dtype))


nn.DataParallel(Encoder())(torch.randn(2, 4))
```

## Fix safety

The fix names a parameter that the constructor always makes. It is unsafe when another may come
before it, or when anything in the project may change a layer on the way to it: an assignment of
another kind of layer, a subclass that is built otherwise, `setattr` over a model's children,
`set_submodule`, or any use of quantization, pruning, reparametrization, adapters or FSDP. An index
is safe only into a container that the project does no more than call, index and loop over. There
is no fix in a helper function, or in a method that the constructor runs too.

## Known misses

- Modules that `forward` gets as arguments.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from torchlint.analysis.query.first_parameters import named_parameter
from torchlint.analysis.query.parameter_reads import EmptyRead, empty_reads
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.fixes.proposals import Alternatives
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.signs import if_ruled_out
from torchlint.rules.rule import rule

# Until this release, a transformers model's `dtype` and `device` fall back to a replica's tensors.
_NO_FALLBACK_FROM = (5, 0)


@rule(
    "TL301",
    "first-parameter-in-forward",
    __doc__,
    fix="safe",
    errors=(r"Caught (StopIteration|IndexError) in replica", r"^StopIteration\b"),
)
def check(context: Context) -> Iterator[Finding]:
    has_no_fallback = context.environment.releases("transformers").may_be_from(_NO_FALLBACK_FROM)
    sites: dict[nodes.Node, list[EmptyRead]] = defaultdict(list)
    for read in empty_reads(context.journal):
        if read.wanted == "first" or (read.wanted == "property" and has_no_fallback):
            sites[read.anchor.node].append(read)
    for node, reads in sites.items():
        read = reads[0]
        outcome = f"raise {read.error}" if read.error else "always give the default"
        yield Finding(
            node,
            f"{context.quote(node)} takes the first of parameters() during forward, which is "
            f"empty in a DataParallel replica, so it will {outcome} on several GPUs",
            [
                (read.place, "parameters() is read here"),
                (read.forward, "reached from forward here"),
            ],
            Alternatives(
                partial(_name_it, context, reads), "name a parameter, as in `self.layer.weight`"
            ),
            if_ruled_out(context, node),
        )


def _name_it(context: Context, reads: list[EmptyRead]) -> Iterator[Fix | None]:
    place = reads[0].place
    if reads[0].anchor is place and (named := named_parameter(context.journal, reads)):
        code = context.text(named.module) + named.path
        edit = context.edit.expression(place.node, codemods.replace_with(code))
        yield make_fix(f"write `{code}`", edit, safe=bool(named.steps), path=named.steps or ())
