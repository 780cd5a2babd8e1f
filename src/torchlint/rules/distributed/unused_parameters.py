"""A trainable layer gets no gradient, so DistributedDataParallel waits for it in vain.

The wrapper averages gradients once all of them have arrived. If forward never calls a layer, drops
its result, or returns it to a loss that leaves it out, the next step raises. Remove the layer,
freeze it before the wrap, or pass `find_unused_parameters=True`, which costs time in every step.

accelerate's `prepare` and Lightning 2's `strategy="ddp"` make such a wrapper too.

## Error

```text
Expected to have finished reduction in the prior iteration
```

## Example

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.pooler = nn.Linear(4, 4)

    def forward(self, x):
        return self.body(x)


model = DistributedDataParallel(Net())
for _ in range(2):
    model(torch.randn(2, 4)).sum().backward()
```

## Use instead

```python
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)
        self.pooler = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x):
        return self.body(x)


model = DistributedDataParallel(Net())
for _ in range(2):
    model(torch.randn(2, 4)).sum().backward()
```

## Fix safety

There is no fix. Whether the layer should go, be frozen or be used is for its author to say.

## Known misses

- A layer that some branch of forward uses, even if the settings never take that branch.
- Models that code out of sight builds, extends, freezes or runs, and those whose forward goes over
  its children or parameters.
- A wrap and a backward that no one script or function leads to.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Invocation, Journal, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import External, Instance, Value
from torchlint.analysis.query import callees, queries, wrapped
from torchlint.analysis.semantics.networks import is_stand_in
from torchlint.ir import nodes
from torchlint.ir.nodes import last_name
from torchlint.knowledge.distributed import UNFINISHED_REDUCTION
from torchlint.rules.context import Context, Finding
from torchlint.rules.distributed.dropped_results import DroppedResults
from torchlint.rules.rule import rule

# This is a claim of absence, and the graph may have lost an edge. So the code must show it as well:
# each mention of the layer is a call whose result is dropped, and no unseen code can get at it.

# By these, code reaches a module's parts without naming them.
_REFLECTION = frozenset({
    "getattr", "vars", "attrgetter", "eval", "__dict__", "__getattr__", "_modules", "_parameters",
    "children", "named_children", "modules", "named_modules", "parameters", "named_parameters",
    "get_submodule", "get_parameter",
})  # fmt: skip
_PLAIN_BASES = ("torch.nn.Module", "builtins.object", "abc.ABC", ".LightningModule")
_SEARCH = {
    "": "pass find_unused_parameters=True",
    "accelerate": "pass DistributedDataParallelKwargs(find_unused_parameters=True)",
    "lightning": 'use strategy="ddp_find_unused_parameters_true"',
}
_LIGHTNING_SEARCHED_BEFORE = (2, 0)


@dataclass(frozen=True, slots=True)
class Unused:
    path: str  # from the wrapped module, such as "encoder.pooler"
    made: Place
    dropped_at: Place | None  # a call of it, whose result does not reach the loss
    wrapped_at: Place
    framework: str


def unused_parameters(journal: Journal) -> Iterator[Unused]:
    trained: defaultdict[Wrapping, list[wrapped.WrappedBackward]] = defaultdict(list)
    for step in wrapped.steps(journal):
        wrapping = step.wrapping
        if wrapping.kind == "ddp" and wrapping.finds_unused is wrapping.static_graph is False:
            trained[wrapping].append(step)
    for wrapping, steps in trained.items():
        if any(step.calls for step in steps) and type(wrapping.module) is Instance:
            yield from _Search(journal, wrapping, steps).within(wrapping.module, "", set())


class _Search:
    def __init__(
        self, journal: Journal, wrapping: Wrapping, steps: list[wrapped.WrappedBackward]
    ) -> None:
        self._journal, self._wrapping = journal, wrapping
        self._reached = {node for step in steps for node in step.reach}
        self._trainable = {
            parameter
            for guard, parameter in wrapping.trainable
            if not is_stand_in(parameter) and journal.logic.must_happen(wrapping.guard, guard)
        }
        spans = [(call.time, step.backward.time) for step in steps for call in step.calls]
        everything = journal.all(Invocation)
        self._calls = [c for c in everything if any(a <= c.time <= b for a, b in spans)]
        self._before = [call for call in everything if call.time < wrapping.time]
        self._dropped = DroppedResults({call.place.node for call in self._calls if _is_pure(call)})
        self._functions = {
            function.node: function
            for call in self._calls
            for function in (call.place.function, callees.function(call))
            if function
        }

    def within(self, module: Instance, prefix: str, seen: set[Value]) -> Iterator[Unused]:
        seen.add(module)
        if module.cls and not self._is_in_sight(module):
            return
        for name, store in module.stores.items():
            part = module.attributes.get(name)
            if part is not store.value or not name or part in seen:
                continue
            leaves = wrapped.leaves(part)
            if self._reached.isdisjoint(leaves) and not self._trainable.isdisjoint(leaves.values()):
                calls = self._dropped_calls(module, store)
                if calls is not None:
                    yield Unused(
                        prefix + name,
                        store.place,
                        next(iter(calls), None),
                        self._wrapping.place,
                        self._wrapping.framework,
                    )
            elif type(part) is Instance and part.network:
                yield from self.within(part, f"{prefix}{name}.", seen)
        for position, (_, part) in enumerate(getattr(module.children, "items", ())):
            if type(part) is Instance and part.network and part not in seen:
                yield from self.within(part, f"{prefix}{position}.", seen)

    def _is_in_sight(self, module: Instance) -> bool:
        """Whether all the code that gets at a module in a step, or before the wrap, is followed."""
        assert module.network
        hooks = module.network.pre_hooks or module.network.forward_hooks
        if hooks or not all(b.endswith(_PLAIN_BASES) for b in queries.library_bases(module.cls)):
            return False
        if not _REFLECTION.isdisjoint(nodes.names_in(*self._methods_run(module))):
            return False
        whole: set[Value] = {module, self._wrapping.wrapper or module}
        return not any(
            wrapped.is_handed_over(call, whole) for call in (*self._before, *self._calls)
        ) and not any(
            callees.name(call) in _REFLECTION
            and not whole.isdisjoint([callees.receiver(call), *call.call.values()])
            for call in self._calls
        )

    def _methods_run(self, module: Instance) -> list[nodes.Function]:
        """The methods that a step ran, and those that they mention in a branch not taken."""
        methods = module.methods
        found = [method for method in methods if method in self._functions]
        for method in found:
            mentioned = nodes.names_in(*method.body)
            found += [other for other in methods if other.name in mentioned and other not in found]
        return found

    def _dropped_calls(self, module: Instance, store: Store) -> list[Place] | None:
        """The calls of a part, if the code drops their results and does nothing else with it."""
        statement = store.place.node
        if type(statement) is not nodes.Assign or type(statement.value) is not nodes.Call:
            return None
        own = self._methods_run(module)
        if not own or module.children or _is_aliased(module, store):
            return None
        others = [function for function in self._functions if function not in own]
        mentions = [
            node
            for function in (*own, *others)
            for node in nodes.find(nodes.Attribute, *function.body)
            if node.name == store.name
            if function in own or not self._is_on_own_object(node, function)
        ]
        calls = [
            c.place for c in self._calls if getattr(c.place.node, "function", None) in mentions
        ]
        called = {getattr(place.node, "function", None) for place in calls}
        is_dropped = called.issuperset(mentions) and all(map(self._dropped.is_dropped, calls))
        return calls if is_dropped else None

    def _is_on_own_object(self, node: nodes.Attribute, function: nodes.Function) -> bool:
        first = function.parameters[:1] if self._functions[function].owner else []
        return type(node.value) is nodes.Name and [node.value.name] == [own.name for own in first]


def _is_aliased(module: Instance, store: Store) -> bool:
    """Whether a constructor keeps the part, or something of it, in another place too."""
    constructors = [method for method in module.methods if method.name == "__init__"]
    for statement in nodes.walk(*constructors):
        kept = statement.value if type(statement) is nodes.Assign else None
        if type(statement) is nodes.Call:
            kept = next(
                (a.value for a in statement.arguments if last_name(a.value) == store.name), None
            )
        if kept and store.name in nodes.attributes_in(kept):
            return True
    return False


def _is_pure(call: Invocation) -> bool:
    callee = call.callee
    if type(callee) is External:
        is_torch = callee.name.startswith("torch.") and not callee.name.startswith(
            "torch.autograd."
        )
        return callee.name == "builtins.print" or (is_torch and not callee.name.endswith("_"))
    return type(callee) is Instance and not callee.cls and not callee.children


@rule("TL601", "unused-parameters", __doc__, errors=(UNFINISHED_REDUCTION,))
def check(context: Context) -> Iterator[Finding]:
    found: dict[nodes.Node, dict[str, Unused]] = defaultdict(dict)
    for unused in unused_parameters(context.journal):
        # A model's own file may serve other programs, which the report would not concern.
        is_own = unused.made.module is unused.wrapped_at.module
        anchor = (unused.made if is_own else unused.wrapped_at).nearest_in_project()
        if anchor and not (unused.framework == "lightning" and _may_be_harmless(context, unused)):
            found[anchor.node].setdefault(unused.path, unused)
    for node, parts in found.items():
        first, *others = parts.values()
        names = ", ".join(f"`{path}`" for path in parts)
        cause = (
            f"the result of {context.quote(first.dropped_at)} does not reach the loss"
            if first.dropped_at
            else f"forward never uses {'them' if others else 'it'}"
        )
        yield Finding(
            node,
            f"{names} will get no gradient, since {cause}, so DistributedDataParallel "
            f"({context.line(first.wrapped_at)}) will raise in the second step; remove or freeze "
            f"{'them' if others else 'it'}, or {_SEARCH[first.framework]}",
            [
                *((unused.made, "made here") for unused in parts.values()),
                (first.dropped_at, "its result is dropped"),
                (first.wrapped_at, "wrapped here"),
            ],
        )


def _may_be_harmless(context: Context, unused: Unused) -> bool:
    """An older Lightning searches by default, and the script that fits the model may freeze it."""
    around = context.surroundings
    releases = context.environment.releases
    is_recent = releases("pytorch-lightning").surely_from(_LIGHTNING_SEARCHED_BEFORE) or (
        around.files_using("lightning.*", "lightning.Trainer", kinds=("call",))
        and releases("lightning").may_be_from(_LIGHTNING_SEARCHED_BEFORE)
    )
    readers = around.files_with_attribute(unused.path.rpartition(".")[2], "read", "call")
    return not is_recent or bool(readers and not unused.dropped_at) or len(readers) > 1
