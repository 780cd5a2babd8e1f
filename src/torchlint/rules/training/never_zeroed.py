"""A loop backpropagates and steps, but never zeroes the gradients.

Backward adds to `.grad`, and `step()` leaves it alone. Each step then applies the sum of all
gradients so far.

## Example

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.ones(8, 2, 4):
    model(batch).mean().backward()
    optimizer.step()
assert model.bias.grad == 1
```

## Use instead

```python
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.ones(8, 2, 4):
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()
assert model.bias.grad == 1
```

## Fix safety

There is no fix: the right place depends on which backward passes are meant to add up.

## Known misses

- Loops that hand the optimizer or the model to code out of sight in every iteration.
- An optimizer that is made out of sight, if the loop zeroes another one or if a `step` method in
  the project zeroes gradients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from torchlint.analysis.model.events import (
    Backward,
    Definition,
    Event,
    Invocation,
    Iteration,
    Store,
    Write,
)
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.reach import behind
from torchlint.analysis.model.values import (
    Builtin,
    Class,
    External,
    Optimizer,
    Unknown,
    Value,
)
from torchlint.analysis.query import callees, unseen
from torchlint.analysis.query.callees import receiver
from torchlint.analysis.query.chronology import anchor_of, varies_with
from torchlint.analysis.query.queries import identity, is_module, tensor_of, with_parents
from torchlint.analysis.query.statements import is_periodic
from torchlint.analysis.query.timeline import OptimizerStep, Timeline, modules_of
from torchlint.ir import nodes
from torchlint.knowledge import training
from torchlint.rules.context import Context, Finding
from torchlint.rules.rule import rule
from torchlint.rules.training.zeroers import Zeroers, zeroes


@dataclass(frozen=True, slots=True)
class UnzeroedStep:
    step: OptimizerStep
    backward: Backward  # it adds to the old gradients
    anchor: Place  # the step as its loop sees it


class Zeroing:
    def __init__(self, timeline: Timeline, zeroers: Zeroers) -> None:
        self._timeline, self._logic, self._zeroers = timeline, timeline.logic, zeroers

    def missing(self) -> Iterator[UnzeroedStep]:
        """One for each optimizer and each step in the source, in the innermost loop around it."""
        reported: set[nodes.Node] = set()
        for steps in self._timeline.steps_by_optimizer.values():
            for step, iteration, first, last in self._stretches(steps):
                if backward := self._adding_backward(step, iteration, first, last):
                    anchor = anchor_of(step.place, iteration.place)
                    if anchor and step.place.node not in reported:
                        reported.add(step.place.node)
                        yield UnzeroedStep(step, backward, anchor)
                    break

    def _stretches(
        self, steps: list[OptimizerStep]
    ) -> Iterator[tuple[OptimizerStep, Iteration, Event, Event]]:
        """Each step in a loop, with the ends of a stretch in which it would have to be zeroed."""
        timeline = self._timeline
        latest: dict[tuple[nodes.Node, ...], OptimizerStep] = {}
        for step in steps:
            site = tuple(place.node for place in step.place.stack())
            earlier, latest[site] = latest.get(site), step
            iteration = timeline.iteration(step)
            if earlier and (repeated := timeline.repeating(earlier, step)):
                yield step, repeated, earlier, step
            elif iteration and self._steps_every_nth(step, iteration):
                iterations = timeline.iterations_of_loop(iteration)
                yield (
                    step,
                    iteration,
                    iterations[0],
                    Event(step.place, step.guard, iterations[-1].end),
                )

    def _steps_every_nth(self, step: OptimizerStep, iteration: Iteration) -> bool:
        """Whether a step is periodic. It is met once, in the iteration for all later ones."""
        timeline, optimizer = self._timeline, step.optimizer
        is_new = type(optimizer) is Optimizer and optimizer.made.time > iteration.place.time
        if is_new or timeline.iterations_of_loop(iteration)[0] is iteration:
            return False
        # Any other test may pick the last iteration, and leave the zeroing to the code around.
        is_alone = step.place.in_script and not timeline.zeroings
        return is_alone or is_periodic(step.place.beside(iteration.place), since=iteration.place)

    def _adding_backward(
        self, step: OptimizerStep, iteration: Iteration, first: Event, last: Event
    ) -> Backward | None:
        timeline, logic = self._timeline, self._logic
        if varies_with(step.optimizer, iteration) or self._is_zeroed(step.optimizer, first, last):
            return None
        both = logic.both(first.guard, last.guard)
        backwards = timeline.between(timeline.backwards, first, step)
        if (
            logic.can_happen(both, logic.any_of(b.place.guard for b in backwards))
            and not self._zeroes_itself(step.optimizer)
            and not self._is_zeroed_out_of_sight(step.optimizer, first, last, backwards)
        ):
            return backwards[-1]
        return None

    def _is_zeroed(self, optimizer: Value, first: Event, last: Event) -> bool:
        timeline = self._timeline
        zeroings = timeline.each_between(timeline.zeroings, first, last)
        stores = timeline.each_between(timeline.gradient_stores, first, last)
        return bool(
            not all(_is_apart(receiver(call), optimizer) for call in zeroings)
            or any(_may_be_held(s.owner, optimizer) and not self._is_rare(s) for s in stores)
            or timeline.next(self._fills, first, last)
        )

    def _is_rare(self, store: Store) -> bool:
        """Whether a store follows only every n-th step, and so cannot serve the others."""
        step = self._timeline.previous(self._timeline.steps, store)
        return bool(
            step
            and step.place.shares_call_with(store.place)
            and self._logic.implies(store.guard, step.guard)
            and is_periodic(store.place, since=step.place)
        )

    @cached_property
    def _fills(self) -> list[Write]:
        """The writes that may set a gradient to zero."""
        return [
            write
            for write in self._timeline.journal.all(Write)
            if write.operation in training.FILLS
            if not (storage := write.tensor.storage).place
            or not storage.is_tensor
            or storage.made_by == "grad"
        ]

    def _zeroes_itself(self, optimizer: Value) -> bool:
        """Whether an optimizer's own `step` may zero the gradients, or a hook."""
        if self._timeline.calls(*training.GRADIENT_HOOKS) or self._timeline.is_run_by_deepspeed:
            return True
        if type(optimizer) is not Optimizer:
            return self._zeroers.any_named("step")
        makers = [call.callee for call in self._timeline.calls_at(optimizer.made)]
        methods = (method for maker in makers if type(maker) is Class for method in maker.methods)
        return any(zeroes(method) for method in methods if method.name != "zero_grad")

    def _is_zeroed_out_of_sight(
        self, optimizer: Value, first: Event, last: Event, backwards: list[Backward]
    ) -> bool:
        timeline, logic = self._timeline, self._logic
        calls = timeline.between(timeline.unseen, first, last)
        methods = timeline.between(self._calls_on_self, first, last)
        if any(map(self._zeroers.may_run, calls)) or any(map(self._zeroers.overrides, methods)):
            return True
        if any(type(call.callee) is Unknown and call.callee.is_lost for call in calls):
            return True
        forwards = {node.place for backward in backwards for node in behind(backward.roots)}
        keepers = self._keepers(optimizer, last)
        suspects = [
            call
            for call in calls
            if call.place not in forwards
            if _gets_hold(call, optimizer, keepers) and self._may_be_a_zeroer(call)
        ]
        # What runs only now and then, as saving a checkpoint does, cannot serve every step.
        always = logic.any_of(call.guard for call in suspects)
        return logic.must_happen(logic.both(first.guard, last.guard), always)

    @cached_property
    def _calls_on_self(self) -> list[Invocation]:
        """The method calls on an instance that stands for any of its class."""
        entered = {event.instance for event in self._timeline.journal.all(Definition)}
        return [
            call
            for call in (self._timeline.journal.all(Invocation) if entered else ())
            if receiver(call) in entered and receiver(call) is call.place.receiver
            if not call.place.in_forward and not call.place.in_constructor
        ]

    def _keepers(self, optimizer: Value, before: Event) -> set[object]:
        """The unknown objects that have the optimizer, and the optimizer itself."""
        found = {identity(parent) for parent in with_parents(optimizer)}
        for call in self._timeline.handovers(optimizer, None, before):
            for keeper in (call.place.result, receiver(call)):
                if type(keeper) is Unknown:
                    found.add(identity(keeper))
        return found

    def _may_be_a_zeroer(self, call: Invocation) -> bool:
        """The project's own code is none, if it has no function that zeroes for its caller."""
        if type(call.callee) is External or self._zeroers.exist:
            return True
        name = callees.name(call) if callees.function(call) else callees.method(call)
        return bool(name) and not self._zeroers.is_defined(name)


def _gets_hold(call: Invocation, optimizer: Value, keepers: set[object]) -> bool:
    parts = [part for given in unseen.arguments(call) for part in unseen.reachable(given)]
    if any(identity(part) in keepers for part in (call.callee, receiver(call), *parts)):
        return True
    if type(call.callee) is Builtin:
        return False  # an average of the weights, a logger and the like take a model to read it
    if type(optimizer) is not Optimizer:
        return any(map(is_module, parts))
    owned = {identity(value) for value in modules_of(optimizer)}
    owned.update(tensor for _, tensor in optimizer.parameters)
    return any(identity(part) in owned for part in parts)


def _may_be_held(value: Value, optimizer: Value) -> bool:
    """Whether a value can be one of an optimizer's parameters, which an activation is not."""
    tensor = tensor_of(value)
    if tensor is None or tensor.storage.role or type(optimizer) is not Optimizer:
        return True
    is_computed = tensor.storage.place is not None and tensor.storage.is_tensor
    return not is_computed or any(own.storage is tensor.storage for _, own in optimizer.parameters)


def _is_apart(other: Value, optimizer: Value) -> bool:
    """Whether a value is an optimizer of other networks."""
    ours, theirs = modules_of(optimizer), modules_of(other)
    return bool(ours and theirs) and not any(
        identity(parent) is identity(outer)
        for inside, outside in ((ours, theirs), (theirs, ours))
        for inner, outer in product(inside, outside)
        for parent in with_parents(inner)
    )


@rule("TL402", "gradients-never-zeroed", __doc__)
def check(context: Context) -> Iterator[Finding]:
    zeroing = Zeroing(context.timeline, Zeroers(context.module, context.project))
    for found in zeroing.missing():
        yield Finding(
            found.anchor.node,
            f"nothing zeroes the gradients between one {context.quote(found.step.place)} and the "
            "next, so each step applies the sum of all earlier gradients; call zero_grad() in "
            "the loop",
            [(found.backward.place, "this adds to the old gradients")],
        )
