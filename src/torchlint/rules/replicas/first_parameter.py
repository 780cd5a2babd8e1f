"""`forward` takes the first of `parameters()`, which is empty in a DataParallel replica.

A replica holds its weights as plain attributes. One GPU or a CPU never replicates, so ordinary
tests pass. Trainer libraries wrap models themselves, so the rule needs no sight of a DataParallel
call. It follows methods, properties, helpers and base classes, and is silent where the error is
handled.

`self.dtype` is no way out: on a transformers 5 model it does the same thing. That is reported too,
unless the project's requirements keep transformers below 5.

It is [held back](../configuration.md#findings-that-are-held-back) where the project gives each
GPU a process, unless a program is seen to wrap the module in DataParallel or give it to a Trainer.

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
before it, also one that is added later, or when anything in the project may change a layer on the
way to it: an assignment of another kind of layer, a subclass that is built otherwise, `setattr`
over a model's children, `set_submodule`, or any use of quantization, pruning, reparametrization,
adapters or FSDP. An index is safe only into a container that the project does no more than call,
index and loop over. There is no fix in a helper function, or in a method that the constructor runs
too.

## Known misses

- Modules that `forward` gets as arguments.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.values import Function, Instance, Value
from torchlint.analysis.query import queries
from torchlint.analysis.query.assignments import sources
from torchlint.analysis.query.parameter_paths import PathPart, is_fixed_call
from torchlint.core.diagnostics import Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.fixes.proposals import Alternatives
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.parameter_names import first_parameter
from torchlint.rules.replicas.parameter_reads import EmptyRead, empty_reads
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule
from torchlint.rules.safety.layer_changes import LayerChanges

# Until this release, a transformers model's `dtype` and `device` fall back to a replica's tensors.
_NO_FALLBACK_FROM = (5, 0)


@dataclass(frozen=True, slots=True)
class NamedParameter:
    module: nodes.Node  # as the method writes it
    path: str
    # From `self`, if every instance that the constructor makes has this parameter first.
    steps: tuple[PathPart, ...] | None
    inner_steps: tuple[PathPart, ...]  # the last of those, from `module`


def named_parameter(journal: Journal, reads: list[EmptyRead]) -> NamedParameter | None:
    """The parameter that one expression gets in all its runs."""
    place = reads[0].place
    module, function = _module_expression(place.node), place.function
    if module is None or not function or not function.owner or not function.node.parameters:
        return None  # a helper may be given any module
    root = module
    while isinstance(root, nodes.Attribute | nodes.Subscript):
        root = root.value
    if type(root) is not nodes.Name or root.name != function.node.parameters[0].name:
        return None
    if sources(root, function.node, ()) != [root]:
        return None  # the method rebinds `self`
    candidates = [first_parameter(read.module) for read in reads]
    first = candidates[0]
    if not first or any(other is None or other.path != first.path for other in candidates):
        return None
    # Only what the method's own class sets up is there for every subclass.
    if root is module and not _is_own_class(function, first.definer):
        return None
    if any(
        call.place.in_constructor
        and call.place.function
        and call.place.function.node is function.node
        for call in journal.all(Invocation)
    ):
        return None  # the constructor runs it too, perhaps before that parameter exists
    ways = [_way_to(read.module, module, read.place.function) for read in reads]
    way = ways[0] if None not in ways and all(c and c.is_first for c in candidates) else None
    steps = None if way is None else (*way, *first.steps)
    return NamedParameter(module, first.path, steps, first.steps)


def _is_own_class(function: Function, cls: Value | None) -> bool:
    mro = (function.owner and function.owner.mro) or ()
    return any(getattr(base, "node", base) is getattr(cls, "node", None) for base in mro)


def _way_to(
    module: Value, written: nodes.Node, method: Function | None
) -> tuple[PathPart, ...] | None:
    """The path from `self` to a child that the method's own class makes, and is not handed."""
    if not isinstance(written, nodes.Attribute | nodes.Subscript):
        return ()
    parent = queries.parent_of(module)
    if type(module) is not Instance or type(parent) is not Instance or not method:
        return None
    maker = module.made.function
    if not maker or not _is_own_class(method, maker.owner):
        return None
    way = _way_to(parent, written.value, method)
    if way is None or not is_fixed_call(module.made.node, maker.node):
        return None
    return (
        *way,
        PathPart(parent, written.name if type(written) is nodes.Attribute else "", module),
    )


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


@rule(
    "TL301",
    "first-parameter-in-forward",
    __doc__,
    fix="safe",
    errors=(r"Caught (StopIteration|IndexError) in replica", r"^StopIteration\b"),
    records=replicated,
)
def check(context: Context) -> Iterator[Finding]:
    has_no_fallback = context.environment.releases("transformers").may_be_from(_NO_FALLBACK_FROM)
    sites: dict[nodes.Node, list[EmptyRead]] = defaultdict(list)
    for read in empty_reads(context.journal):
        if read.wanted == "first" or (read.wanted == "property" and has_no_fallback):
            sites[read.anchor.node].append(read)
    for node, reads in sites.items():
        read = reads[0]
        outcome = f"raises {read.error}" if read.error else "always gives the default"
        finding = Finding(
            node,
            f"{context.quote(node)} takes the first of parameters() during forward, and a "
            f"replica has none, so it {outcome} under DataParallel on several GPUs",
            [
                (read.place, "parameters() is read here"),
                (read.forward, "reached from forward here"),
            ],
            Alternatives(
                partial(_name_it, context, reads),
                "use one parameter by its name, as in `self.layer.weight`",
            ),
        )
        yield under_data_parallel(context, finding, read.anchor, read.module, is_rare=True)


def _name_it(context: Context, reads: list[EmptyRead]) -> Iterator[Fix | None]:
    place = reads[0].place
    if reads[0].anchor is place and (named := named_parameter(context.journal, reads)):
        code = context.text(named.module) + named.path
        edit = context.edit.expression(place.node, codemods.replace_with(code))
        changes = LayerChanges(place.module, context.project)
        safe = bool(named.steps) and not changes.may_gain_a_parameter(named.inner_steps)
        yield make_fix(f"write `{code}`", edit, safe=safe, path=named.steps or ())
