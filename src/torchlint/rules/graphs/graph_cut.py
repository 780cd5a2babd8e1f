"""The loss that is backpropagated has been cut from its graph.

`item()`, `detach()`, `.data`, NumPy, `argmax` and `torch.tensor(...)` give values without a graph.
A loss that is built only from those cannot send a gradient to anything. Setting `requires_grad` on
it makes the error go away, and the model then never trains.

## Error

```text
element 0 of tensors does not require grad and does not have a grad_fn
```

## Example

```python
layer = nn.Linear(4, 4)
losses = [layer(row).sum() for row in torch.randn(2, 4)]
torch.tensor(losses).mean().backward()
```

## Use instead

```python
layer = nn.Linear(4, 4)
losses = [layer(row).sum() for row in torch.randn(2, 4)]
torch.stack(losses).mean().backward()
```

## Fix safety

There is no fix, because the computation has to be written again with torch's operations.

## Known misses

- A loss of which only one term is cut. That is how a constant or a target is meant to be made.
- A loss that also depends on a value of unknown origin, such as an argument, since that may have
  a graph.
- A backward that a framework runs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.analysis.model.events import Backward, Invocation, Journal, Operation
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import External, Tensor, Unknown, Value
from torchlint.analysis.query import callees, queries
from torchlint.knowledge.cuts import CUTTING_FUNCTIONS, CUTTING_OPERATIONS
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule

_ERRORS = (r"element \d+ of tensors does not require grad",)


@dataclass(frozen=True, slots=True)
class Cut:
    place: Place
    backward: Backward
    # The loss was then told to require grad, so backward runs, and reaches nothing else.
    is_hidden: bool


@dataclass(frozen=True, slots=True)
class _Source:
    """How the project computed a value."""

    place: Place
    operands: list[Value]
    can_cut: bool


class Cuts:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def all(self) -> Iterator[Cut]:
        for backward in self._journal.all(Backward):
            if backward.kind == "assumed" or any(node.place for _, node in backward.roots):
                continue
            # It is the receiver of `backward()`, or the first argument of a function of torch's.
            given = (value for _, value in backward.place.inputs or [])
            loss = next((value for value in given if type(value) is not External), None)
            if loss and _is_fully_known(loss):
                for place in self._cuts_behind(loss):
                    yield Cut(place, backward, bool(backward.roots))

    def _cuts_behind(self, loss: Value) -> Iterator[Place]:
        pending, seen = [loss], set()
        while pending:
            for value in queries.contents(pending.pop()):
                if value in seen:
                    continue
                seen.add(value)
                pending += value.operands if type(value) is Unknown else ()
                for source in self._sources_of(value):
                    if not any(map(_has_graph, source.operands)):
                        pending += source.operands
                    elif source.can_cut:
                        yield source.place

    def _sources_of(self, value: Value) -> list[_Source]:
        """What made it, and what has written to it since."""
        found = self._sources.get(value)
        if type(value) is not Tensor:
            return [found] if found else []
        storage = value.storage
        places = [write.place for write in storage.writes]
        if not found and storage.place:
            places.append(storage.place)
        return list(filter(None, [found, *map(self._sources.get, places)]))

    @cached_property
    def _sources(self) -> dict[Value | Place, _Source]:
        """Sources by place and by result. Calls around the innermost place pass a result on."""
        found: dict[Value | Place, _Source] = {}
        for operation in self._journal.all(Operation):
            place, operands = operation.place, list(operation.arguments.values())
            source = found[place] = _Source(place, operands, operation.name in CUTTING_OPERATIONS)
            if place.result and place.result not in operands:
                found.setdefault(place.result, source)
        for call in reversed(self._journal.all(Invocation)):
            place, operands = call.place, call.call.values()
            if place.in_project and place.result and place.result not in operands:
                name = callees.library_name(call)
                can_cut = place.is_followed or bool(CUTTING_FUNCTIONS.fullmatch(name))
                found.setdefault(place.result, _Source(place, operands, can_cut))
        return found


def _is_fully_known(loss: Value) -> bool:
    """Whether a loss is a tensor that nothing out of sight can have given a graph."""
    tensors = map(queries.known_tensor, queries.alternatives(loss))
    return all(tensor and not tensor.history.is_uncertain for tensor in tensors)


def _has_graph(value: Value) -> bool:
    return any(tensor.history.needs_grad for tensor in queries.tensors(value))


@rule("TL107", "loss-cut-from-graph", __doc__, errors=_ERRORS)
def check(context: Context) -> Iterator[Finding]:
    for cut in Cuts(context.journal).all():
        if context.runs.can_happen(cut.place, given=[cut.backward]):
            outcome = "reach no weights" if cut.is_hidden else "raise"
            yield Finding(
                cut.place.node,
                f"{context.quote(cut.place)} cuts the loss from its graph, so the backward on "
                f"{context.line(cut.backward.place)} will {outcome}; compute the loss with "
                "torch's differentiable operations, and join tensors with torch.stack",
                [(cut.backward.place, "the backward")],
            )
