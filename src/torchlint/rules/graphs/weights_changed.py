"""Weights change between a forward pass and the backward that needs them.

A layer saves its weights to compute the gradient of its input. `optimizer.step()`, weight
clipping and `load_state_dict` all write to them in place. It is the usual bug of GANs and
actor-critic code, where one network is stepped while a loss that ran through it is still waiting.

## Error

```text
one of the variables needed for gradient computation has been modified by an inplace operation
```

## Example

```python
maker, judge = nn.Linear(2, 4), nn.Linear(4, 1)
judge_optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
fake = maker(torch.randn(8, 2))
maker_loss = -judge(fake).mean()
judge(fake.detach()).mean().backward()
judge_optimizer.step()
maker_loss.backward()
```

## Use instead

```python
maker, judge = nn.Linear(2, 4), nn.Linear(4, 1)
judge_optimizer = torch.optim.SGD(judge.parameters(), lr=0.1)
fake = maker(torch.randn(8, 2))
judge(fake.detach()).mean().backward()
judge_optimizer.step()
maker_loss = -judge(fake).mean()
maker_loss.backward()
```

## Fix safety

There is no fix. Moving both steps after both backward calls leaks the generator's gradients into
the discriminator, and detaching the critic's value leaves the actor without a gradient.

## Known misses

- Optimizers that are made out of sight, unless each network that they may own would be spoiled.
- Optimizers that own a slice of a module's parameters, or a selection by name.
- Weights that the loss reaches only through a function that is out of sight, or through an unseen
  layer that is given a whole number or a text. Either may detach.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from torchlint.analysis.model.events import Backward, Invocation, Write
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Bound, Builtin, Save
from torchlint.analysis.query import queries
from torchlint.analysis.query.evidence import parents_in_sight
from torchlint.analysis.query.graph import Graph, Overwrite, failing_runs
from torchlint.core.diagnostics import Fact
from torchlint.ir import nodes
from torchlint.knowledge.errors import MODIFIED
from torchlint.rules.context import Context, Finding
from torchlint.rules.facts import about
from torchlint.rules.rule import rule


@dataclass(frozen=True, slots=True)
class WeightChange:
    place: Place  # in the project
    forward: Place
    overwrite: Overwrite


def _second_backward(backward: Backward) -> list[Fact]:
    function = backward.place.function
    return [about("goes through a freed graph", function)] if function else []


def _reuses(context: Context) -> Iterator[Fact]:
    return (fact for reuse in context.graph.reuses for fact in _second_backward(reuse.second))


@rule("TL103", "weights-changed-before-backward", __doc__, errors=(MODIFIED,), records=_reuses)
def check(context: Context) -> Iterator[Finding]:
    for change in _weight_changes(context):
        found = change.overwrite
        backward = None if found.backward.kind == "assumed" else found.backward.place
        later = f"the backward on {context.line(backward)}" if backward else "backward()"
        network = "a network" if found.save.storage.owner else "a parameter"
        if name := network_name(context.graph, found):
            network = context.quote(name)
        yield Finding(
            change.place.node,
            f"{context.quote(change.place)} changes the weights of {network} after the forward "
            f"pass on {context.line(change.forward)} saved them, so {later} will raise; run that "
            "backward first, or run the forward pass again afterwards",
            [
                (change.forward, "this forward pass saves the weights"),
                (backward, "this backward needs them"),
                (found.write.place, "changed here"),
            ],
            # A caller that knows the layers may show that the graph's age is the cause.
            unless=_second_backward(found.backward) if _is_run_twice(context.graph, found) else (),
        )


def _is_to_parameter(write: Write, _: Save) -> bool:
    return write.tensor.storage.role == "parameter" and not (write.grad and write.on_leaf)


def _weight_changes(context: Context) -> Iterator[WeightChange]:
    """Writes to parameters between a forward pass and its backward, in every run that has both."""
    graph, logic = context.graph, context.journal.logic
    in_sight = cache(lambda backward: graph.walk(backward.roots, parents_in_sight))
    groups: dict[tuple[Place, Backward], list[tuple[Place, Overwrite]]] = defaultdict(list)
    for found in context.overwrites(_is_to_parameter):
        write, saver = found.write, found.saver
        if saver.in_constructor or _is_freed(graph, found):
            continue  # the graph's age is the cause
        if found.save.node not in in_sight(found.backward):
            continue
        forward = saver.beside(write.place)
        if forward.in_project or write.place.beside(saver, found.backward.place).in_project:
            groups[write.place, found.backward].append((forward, found))

    for (place, backward), group in groups.items():
        failing = failing_runs(logic, [found for _, found in group])
        for forward, found in sorted(dict(group).items(), key=lambda pair: pair[0].time):
            other = forward if backward.kind == "assumed" else backward.place
            anchor = place.beside(other).nearest_in_project()
            where = logic.all_of(place.guard, forward.guard, backward.guard)
            if anchor and logic.must_happen(where, failing):
                yield WeightChange(anchor, forward, found)


def _is_freed(graph: Graph, found: Overwrite) -> bool:
    return any(
        reuse.second is found.backward and found.save.node in graph.reach(reuse.first)
        for reuse in graph.reuses
    )


def _is_run_twice(graph: Graph, found: Overwrite) -> bool:
    reaching = graph.reaching([found.save.node])
    return any(first.time < found.backward.time and first.frees for first, _ in reaching)


def network_name(graph: Graph, found: Overwrite) -> nodes.Node | None:
    """The outermost expression by which the project calls or passes the weights' owner."""
    owner = found.save.storage.owner
    parents = list(queries.with_parents(owner)) if owner else []
    stack = [place for place in found.saver.stack() if place.in_project]
    for call in graph.journal.all(Invocation):
        callee, node = call.callee, call.place.node
        if call.place in stack and type(node) is nodes.Call:
            if callee in parents:
                return node.function
            if isinstance(callee, Bound | Builtin) and callee.receiver in parents:
                return getattr(node.function, "value", node.function)
    given = (node for place in stack for node, value in place.inputs or [] if value in parents)
    return next(given, None)
