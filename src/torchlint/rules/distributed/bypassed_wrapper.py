"""Training goes around the DistributedDataParallel wrapper, so gradients are never averaged.

Only a forward through the wrapper prepares the next backward to average. Through `.module`, the
name from before the wrap or `unwrap_model`, each rank trains on its own data alone. Nothing is
raised, and the ranks' weights drift apart.

The rule also reports `model.forward(x)` on a module that `fully_shard` has sharded. That skips the
hook which gathers its parameters, and raises "got mixed torch.Tensor and DTensor".

## Example

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model.module(torch.randn(2, 4)).sum().backward()
optimizer.step()

first = model.module.weight.detach().clone()
dist.broadcast(first, src=0)
assert torch.equal(first, model.module.weight)
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(2, 4)).sum().backward()
optimizer.step()

first = model.module.weight.detach().clone()
dist.broadcast(first, src=0)
assert torch.equal(first, model.module.weight)
```

## Fix safety

There is no fix. If the call is of another method than forward, let forward call that method.

## Known misses

- A wrapper that some other step does call with grad on.
- A wrap and a backward that no one script or function leads to.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import WrapperCall, Wrapping
from torchlint.analysis.model.events import Invocation, Journal
from torchlint.analysis.model.logic import FALSE, TRUE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Value
from torchlint.analysis.query import callees, wrapped
from torchlint.analysis.query.chronology import Chronology
from torchlint.ir import nodes
from torchlint.knowledge.distributed import BARRIERS, UNSHARDING
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.collectives import collectives
from torchlint.rules.rule import rule


@dataclass(frozen=True, slots=True)
class Bypass:
    forward: Place
    backward: Place
    wrapped_at: Place


def bypasses(journal: Journal) -> Iterator[Bypass]:
    """The bypasses of wrappers never called with grad on: one call arms the next backward."""
    used = {_site(call.wrapping) for call in journal.all(WrapperCall) if call.grad}
    for step in wrapped.steps(journal):
        wrapping = step.wrapping
        if wrapping.kind != "ddp" or _site(wrapping) in used or not wrapping.wrapper:
            continue
        parts, leaves = set(wrapped.parts(wrapping.wrapper)), wrapped.leaves(wrapping.module)
        uses = [
            node.place
            for node, runs in step.reach.items()
            if node.place and node.time > wrapping.time
            if any(
                leaf in leaves and journal.logic.all_of(runs, edge, wrapping.guard)
                for edge, leaf in node.parents
            )
        ]
        if uses and _is_optimized(journal, parts) and not _may_be_averaged(journal, step):
            outside = [place for place in uses[-1].stack() if place.receiver not in parts]
            if outside and (forward := outside[-1].nearest_in_project()):
                yield Bypass(forward, step.backward.place, wrapping.place)


def skipped_gathers(journal: Journal) -> Iterator[tuple[Place, Place]]:
    """Each direct call of `forward` on a module that `fully_shard` has sharded, and where it did.

    A call of the module itself runs the hook that gathers the parameters.
    """
    wrappings = [found for found in journal.all(Wrapping) if found.kind == "fully_shard"]
    if not wrappings or callees.calls(journal, *UNSHARDING):
        return
    for event in callees.calls(journal, ".forward"):
        module = callees.receiver(event)
        for wrapping in wrappings:
            if wrapping.module is module and wrapping.time <= event.time and event.place.in_project:
                # After a call, the root keeps its whole parameters until backward.
                is_called = any(c.time <= event.time for c in callees.calls_of(journal, module))
                if not is_called and _has_own_shards(wrapping, wrappings):
                    if journal.logic.can_happen(event.guard, wrapping.guard):
                        yield event.place, wrapping.place


def _has_own_shards(wrapping: Wrapping, wrappings: list[Wrapping]) -> bool:
    """A part that was sharded before has a hook of its own."""
    earlier = [other for other in wrappings if other.time < wrapping.time]
    taken = {parameter.storage for other in earlier for _, parameter in other.trainable}
    owners = [p.storage.owner for _, p in wrapping.trainable if p.storage not in taken]
    # What stands for the weights of a container, or of a part out of sight, may have been taken.
    return any(not earlier or (type(one) is Instance and not one.children) for one in owners)


def _site(wrapping: Wrapping) -> tuple[object, ...]:
    return tuple(place.node for place in wrapping.place.stack())


def _is_optimized(journal: Journal, parts: set[Value]) -> bool:
    """A teacher or a perceptual loss may be wrapped too, and nobody wants its gradients."""
    calls = callees.calls(journal, ".parameters", ".named_parameters")
    return any(callees.receiver(call) in parts for call in calls)


def _may_be_averaged(journal: Journal, step: wrapped.WrappedBackward) -> bool:
    """Whether the program reduces gradients by hand, or gives the wrapper to unseen code."""
    for event in collectives(journal):
        if event.time > step.backward.time and callees.name(event) not in BARRIERS:
            if any(map(_reads_gradients, event.place.stack())):
                return True
    iteration = Chronology(journal).iteration(step.backward)
    start = iteration.time if iteration else step.wrapping.time
    assert step.wrapping.wrapper
    return any(
        wrapped.is_handed_over(event, {step.wrapping.wrapper})
        for event in journal.during(Invocation, start + 1, step.backward.time - 1)
    )


def _reads_gradients(place: Place) -> bool:
    """Whether a place's function has a `.grad`. What is reduced may be a flat copy."""
    if type(place.node) in (nodes.Function, nodes.Class):
        return False  # an entry, and no call
    around = place.function.node if place.function else place.node
    return "grad" in nodes.attributes_in(around)


@rule("TL603", "wrapper-bypassed", __doc__)
def check(context: Context) -> Iterator[Finding]:
    for bypass in bypasses(context.journal):
        yield Finding(
            bypass.forward.node,
            f"{context.quote(bypass.forward)} trains the model without its DistributedDataParallel "
            f"wrapper ({context.line(bypass.wrapped_at)}), so gradients are never averaged and the "
            "ranks' weights will drift apart; call the wrapper, and let forward do this work",
            [(bypass.wrapped_at, "wrapped here"), (bypass.backward, "backward runs here")],
            runs=TRUE if context.timeline.steps else FALSE,
        )
    for call, sharded_at in skipped_gathers(context.journal):
        yield Finding(
            call.node,
            f"{context.quote(call)} skips the hook that gathers the parameters which `fully_shard` "
            f"has sharded ({context.line(sharded_at)}), so it raises where it uses one; call the "
            "module itself",
            [(sharded_at, "sharded here")],
        )
