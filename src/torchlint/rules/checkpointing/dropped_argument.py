"""The checkpointed branch calls a layer without a tensor that the plain branch passes.

The model then computes something else whenever checkpointing is on, such as attention without its
mask. torch raises nothing.

## Example

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Use instead

```python
def run(layer, x, mask: torch.Tensor, save_memory):
    if save_memory:
        return checkpoint(layer, x, mask, use_reentrant=False)
    return layer(x, mask)


def scale(x, mask=1):
    return x * mask


x, mask = torch.ones(2), torch.zeros(2)
assert torch.equal(run(scale, x, mask, True), run(scale, x, mask, False))
```

## Fix safety

There is no fix: where the argument goes depends on the layer's signature and on the mode.

## Known misses

- Arguments that are not known to be tensors. Flags and caches are often left out on purpose.
"""

from collections.abc import Iterator

from torchlint.analysis.model.events import Invocation, Journal, Segment, frame_of
from torchlint.analysis.model.values import (
    Function,
    Instance,
    Mapping,
    Tensor,
    Unknown,
    Value,
    code_of,
)
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.statements import ancestors
from torchlint.analysis.semantics.autograd import as_tensor
from torchlint.ir import nodes
from torchlint.rules.checkpointing.refused_calls import refusals
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule


def dropped_arguments(journal: Journal, segment: Segment) -> Iterator[tuple[Invocation, str]]:
    """Each plain call, with a variable whose tensor it passes and the checkpointed one does not."""
    if any(refusals(journal, segment)):
        return  # it raises, and computes nothing else
    calls = journal.during(Invocation, segment.time, segment.end)
    inside = {
        code_of(call.callee): call
        for call in reversed(calls)
        if call.segment is segment and call.place.in_project
    }
    pairs = [
        (inner, plain)
        for plain in journal.by(Invocation, _function).get(segment.place.function, ())
        if plain.place.in_project and plain.segment is None
        if (identity := code_of(plain.callee)) and (inner := inside.get(identity))
        if _is_other_branch(journal, segment, plain) and not _is_other_layer(segment, inner, plain)
    ]
    # The nearest are its alternatives. Others may be for other kinds of layer.
    around = (node for node in ancestors(segment.place) if type(node) is nodes.If) if pairs else ()
    groups = ([pair for pair in pairs if node.holds(pair[1].place.node)] for node in around)
    for inner, plain in next(filter(None, groups), pairs):
        yield from ((plain, name) for name in _dropped(segment, inner, plain))


def _is_other_layer(segment: Segment, inner: Invocation, plain: Invocation) -> bool:
    """Layers of one class share their code, and may be meant to get different arguments."""
    first, second = (callees.receiver(call) for call in (inner, plain))
    are_layers = type(first) is Instance and type(second) is Instance
    return are_layers and first is not second and plain.place.shares_call_with(segment.place)


def _function(call: Invocation) -> Function | None:
    return call.place.function


def _is_other_branch(journal: Journal, segment: Segment, plain: Invocation) -> bool:
    if plain.place.shares_call_with(segment.place):
        return not journal.logic.both(plain.guard, segment.guard)
    # With the flag known, each call of the function takes one branch.
    beside = journal.by(Invocation, frame_of).get(segment.place.frame, ())
    return plain.place.frame not in journal.by(Segment, frame_of) and not any(
        call.place.node is plain.place.node for call in beside
    )


def _dropped(segment: Segment, inner: Invocation, plain: Invocation) -> list[str]:
    if (
        inner.call.unplaced
        or inner.call.more_keywords
        or len(inner.call.values()) >= len(plain.call.values())
    ):
        return []
    mentioned = nodes.variables_in(segment.place.node)
    mentioned |= {capture.name for capture in segment.captures}
    received = {
        tensor.storage for given in inner.call.values() for tensor in queries.tensors(given)
    }
    spelled = (plain.place.inputs or [])[1:]
    passed = {node.name: value for node, value in spelled[1:] if type(node) is nodes.Name}
    for _, options in spelled:
        if type(options) is Mapping:  # for `**options`
            unpacked = (
                options.slots.keys() & plain.call.keywords.keys() - inner.call.keywords.keys()
            )
            passed |= {str(key): options.slots[key] for key in sorted(unpacked, key=str)}
    return [
        name
        for name, value in passed.items()
        if name not in mentioned
        if any(
            (tensor := _tensor(option)) and tensor.storage not in received
            for option in queries.alternatives(value)
        )
    ]


def _tensor(value: Value) -> Tensor | None:
    if type(value) is Unknown and value.origin.startswith("torch."):
        return as_tensor(value)
    return queries.known_tensor(value)


@rule("TL211", "argument-dropped-under-checkpoint", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for segment in context.segments.of_project():
        for plain, name in dropped_arguments(context.journal, segment):
            yield Finding(
                segment.place.node,
                f"the plain call on {context.line(plain.place)} passes `{name}` and this "
                "checkpointed one does not, so the model silently computes something else with "
                "checkpointing on; pass it here too",
                [(plain.place, "the plain call")],
            )
