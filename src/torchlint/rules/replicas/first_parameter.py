"""`forward` takes the first of `parameters()`, which is empty in a DataParallel replica.

A replica holds its weights as plain attributes. One GPU or a CPU never replicates, so ordinary
tests pass. Trainer libraries wrap models themselves, so the rule needs no sight of a DataParallel
call. It follows methods, properties, helpers and base classes, and is silent where the error is
handled.

`self.dtype` is no way out: on a transformers 5 model it does the same thing. In a project that
uses DataParallel, that is reported too.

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

The fix names a parameter that the constructor always makes. It is safe when that is the same first
parameter, and unsafe when another may come before it. There is no fix in a helper function, in a
method that the constructor runs too, or in a file that applies `weight_norm`, `spectral_norm` or
pruning.

## Known misses

- Modules that `forward` gets as arguments.
"""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation
from torchlint.analysis.model.values import Instance
from torchlint.analysis.query.parameter_names import first_parameter, is_fixed_call
from torchlint.analysis.query.parameter_reads import EmptyRead, empty_reads
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge import names
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_LIBRARY_FALLBACK_UNTIL = (5, 0)


@rule(
    "TL301",
    "first-parameter-in-forward",
    __doc__,
    fix="safe",
    errors=(r"Caught (StopIteration|IndexError) in replica", r"^StopIteration\b"),
)
def check(context: Context) -> Iterator[Finding]:
    sites: dict[nodes.Node, list[EmptyRead]] = defaultdict(list)
    for read in empty_reads(context.journal):
        if read.wanted == "first" or (
            read.wanted == "property" and _library_property_fails(context)
        ):
            sites[read.anchor.node].append(read)
    for node, reads in sites.items():
        read = reads[0]
        fix = _name_it(context, node, reads) if read.anchor is read.place else None
        outcome = f"raise {read.error}" if read.error else "always give the default"
        yield Finding(
            node,
            f"{context.quote(node)} takes the first of parameters() during forward, which is "
            f"empty in a DataParallel replica, so it will {outcome} on several GPUs; "
            f"{fix.title if fix else 'name a parameter, as in `self.layer.weight`'}",
            [
                (read.place, "parameters() is read here"),
                (read.forward, "reached from forward here"),
            ],
            fix,
        )


def _library_property_fails(context: Context) -> bool:
    releases = context.environment.releases("transformers")
    return releases.may_be_from(_LIBRARY_FALLBACK_UNTIL) and context.environment.uses_data_parallel


def _module_expression(node: nodes.Node) -> nodes.Node | None:
    """The `m` of `next(m.parameters())` and of its other spellings without a filter."""
    while True:
        if (
            type(node) is nodes.Subscript
            and type(node.index) is nodes.Literal
            and node.index.value == 0
        ):
            node = node.value
        elif type(node) is not nodes.Call:
            return None
        elif (
            type(node.function) is nodes.Name
            and node.function.name in ("next", "iter", "list", "tuple")
            and node.arguments
        ):
            node = node.arguments[0].value
        elif (
            type(node.function) is nodes.Attribute
            and node.function.name in ("__next__", "parameters")
            and not node.arguments
        ):
            if node.function.name == "parameters":
                return node.function.value
            node = node.function.value
        else:
            return None


def _name_it(context: Context, node: nodes.Node, readings: list[EmptyRead]) -> Fix | None:
    module = _module_expression(node)
    candidates = [first_parameter(reading.module) for reading in readings]
    function = readings[0].place.function
    if module is None or not function or not function.owner or not function.node.parameters:
        return None  # a helper may be given any module
    root = module
    while isinstance(root, nodes.Attribute | nodes.Subscript):
        root = root.value
    first = candidates[0]
    if (
        type(root) is not nodes.Name
        or root.name != function.node.parameters[0].name
        or first is None
    ):
        return None
    if any(candidate is None or candidate.path != first.path for candidate in candidates):
        return None
    # Only what the method's own class sets up is there for every subclass.
    if root is module and first.definer not in (function.owner.lineage or ()):
        return None
    calls = context.events(Invocation)
    if any(call.place.function is function and call.place.frame.constructor for call in calls):
        return None  # the constructor runs it too, perhaps before that parameter exists
    if names.REPARAMETRIZING_WORDS.search(context.module.source.text):
        return None  # `weight` may be a stale copy
    is_fixed = root is module or all(_is_fixed_child(reading) for reading in readings)
    code = context.text(module) + first.path
    edit = context.edit.expression(node, codemods.replace_with(code))
    return make_fix(
        f"write `{code}`",
        edit,
        safe=is_fixed and all(candidate and candidate.is_first for candidate in candidates),
    )


def _is_fixed_child(reading: EmptyRead) -> bool:
    """Whether the method's own class makes the child, rather than being handed one."""
    module, function = reading.module, reading.place.function
    maker = module.made.function if type(module) is Instance else None
    if type(module) is not Instance or not maker or not function or not function.owner:
        return False
    return maker.owner in (function.owner.lineage or ()) and is_fixed_call(
        module.made.node, maker.node
    )
