"""A custom `Function` reads `ctx.saved_tensors` twice in one backward.

Under a non-reentrant checkpoint, each saved tensor can be unpacked only once. The rule is silent
when the file itself trains with the Function and never under such a checkpoint.

## Error

```text
already unpacked once
```

## Example

```python
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[1], grad * ctx.saved_tensors[0]


x = torch.ones(2, requires_grad=True)
checkpoint(Product.apply, x, x, use_reentrant=False).sum().backward()
```

## Use instead

```python
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        a, b = ctx.saved_tensors
        return grad * b, grad * a


x = torch.ones(2, requires_grad=True)
checkpoint(Product.apply, x, x, use_reentrant=False).sum().backward()
```

## Fix safety

The fix reads it once into a local. A read raises if a saved tensor has changed, so the fix is safe
only where the first read happens in every run, and none is in an inner function.

## Known misses

- Reads in functions that the analysis cannot follow.
"""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

from torchlint.analysis.model.events import Event, FunctionApply, grouped
from torchlint.analysis.query.statements import always_evaluated
from torchlint.core.diagnostics import Fact, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.rules.context import Context, Finding
from torchlint.rules.facts import about
from torchlint.rules.rule import rule

_ERRORS = (r"already unpacked once", r"retrieve a tensor saved by autograd multiple times")
_TRAINED = "backpropagates through"


def _plain_uses(context: Context) -> Iterator[Fact]:
    """The Functions that a program backpropagates through, outside the checkpoints that mind."""
    for uses in _applications(context):
        backwards = (b for use in uses if use.node for b, _ in context.graph.reaching([use.node]))
        if _second_read(context, uses) and any(b.kind != "assumed" for b in backwards):
            yield about(_TRAINED, uses[0].cls)


@rule("TL213", "saved-tensors-read-twice", __doc__, fix="safe", errors=_ERRORS, records=_plain_uses)
def check(context: Context) -> Iterator[Finding]:
    for uses in _applications(context):
        if reads := _second_read(context, uses):
            first, second = reads
            is_checkpointed = any(use.segment and not use.segment.reentrant for use in uses)
            yield Finding(
                second.place.node,
                f"{context.quote(second.place)} is read again after "
                f"{context.line(first.place)}, so backward will raise under a "
                "non-reentrant checkpoint; read it once into a local",
                [(first.place, "first read")],
                partial(_read_once, context, second),
                unless=() if is_checkpointed else [about(_TRAINED, uses[0].cls)],
            )


def _applications(context: Context) -> list[list[FunctionApply]]:
    """Those of each class."""
    return list(grouped(context.events(FunctionApply), lambda use: use.cls.node).values())


def _second_read(context: Context, uses: list[FunctionApply]) -> tuple[Event, Event] | None:
    reads = ([read for read in use.unpackings if read.place.in_project] for use in uses)
    pairs = (pair for each in reads for pair in combinations(each, 2))
    return next((pair for pair in pairs if context.runs.can_happen(given=pair)), None)


def _read_once(context: Context, read: Event) -> Fix | None:
    function, spelled = read.place.function, context.text(read.place.node)
    everything = list(nodes.walk(function.node)) if function else []
    if not function or any(
        type(node) is nodes.Name and node.name == "saved_tensors" for node in everything
    ):
        return None
    reads = [
        node
        for node in everything
        if type(node) is nodes.Attribute and context.text(node) == spelled
    ]
    first = next(
        statement
        for statement in function.node.body
        if any(node in reads for node in nodes.walk(statement))
    )
    inner = list(nodes.find(nodes.Function, *function.node.body))
    edits = [
        context.edit.expression(node, codemods.replace_with("saved_tensors")) for node in reads
    ]
    return make_fix(
        "read it once",
        context.edit.line_before(first, f"saved_tensors = {spelled}"),
        *edits,
        safe=any(node in reads for node in always_evaluated(first))
        and not any(node in reads for node in nodes.walk(*inner)),
    )
