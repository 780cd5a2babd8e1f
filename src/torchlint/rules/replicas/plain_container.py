"""Layers or parameters that `forward` uses are kept in a plain list or dict.

A module does not look inside those, so they are not trained, moved or saved. If they are also
registered under other names, the list still points at the originals in a DataParallel replica. That
second form is [held back](../configuration.md#findings-that-are-held-back) unless a program
is seen to wrap the module in DataParallel.

## Example

```python
class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = [nn.Linear(4, 1), nn.Linear(4, 2)]

    def forward(self, x):
        return [head(x) for head in self.heads]


assert list(Heads().parameters())
```

## Use instead

```python
class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList([nn.Linear(4, 1), nn.Linear(4, 2)])

    def forward(self, x):
        return [head(x) for head in self.heads]


assert list(Heads().parameters())
```

## Fix safety

Unsafe: `nn.ModuleList` adds keys to `state_dict()`, so old checkpoints no longer load strictly.

## Known misses

- A list of one module, which is usually hidden on purpose.
- Modules that the constructor was given, unless the program asks their holder for its parameters
  and does nothing else with them. It may train or freeze them apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from torchlint.analysis.model.events import Invocation, Journal, Load, Store
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Instance, Mapping, Sequence, Tensor, Unknown, Value
from torchlint.analysis.query import callees, queries, unseen
from torchlint.analysis.query.statements import is_in_loop
from torchlint.analysis.query.wrapped import leaves, parts
from torchlint.core.diagnostics import Fact, Fix
from torchlint.fixes.editor import codemods, make_fix
from torchlint.ir import nodes
from torchlint.knowledge.errors import OTHER_DEVICE
from torchlint.rules import facts
from torchlint.rules.context import Context, Finding
from torchlint.rules.replicas.replication import kept_for_forward
from torchlint.rules.replicas.signs import replicated, under_data_parallel
from torchlint.rules.rule import rule

# The tables in which a module registers its children and its parameters.
_REGISTERS = ("_modules", "_parameters")
_ERRORS = (
    OTHER_DEVICE,
    r"optimizer got an empty parameter list",
    r"Input type \(.*\) and weight type \(.*\) should be the same",
)


@dataclass(frozen=True, slots=True)
class PlainContainer:
    store: Store
    container: Value
    load: Load | None  # in forward. None if the program runs none, and the class must show it.
    holds_parameters: bool  # rather than layers
    is_registered: bool  # what it holds is also registered, under other names


def plain_containers(journal: Journal) -> Iterator[PlainContainer]:
    found, forgotten = set(), list(_given_and_forgotten(journal))
    for kept in kept_for_forward(journal, apart=True):
        container, store = kept.value, kept.store
        if (container, store) in found:
            continue
        if not isinstance(container, Sequence | Mapping) or not store.place.in_constructor:
            continue
        held = [
            part
            for part in queries.contents(container)
            if isinstance(part, Instance | Tensor) and queries.has_parameters(part)
            if _runs_after(journal, part, kept.load)
        ]
        is_missed = (container, store) in forgotten or any(
            not _is_registered(journal, part) and _is_made_for(part, store) for part in held
        )
        is_hidden_on_purpose = (
            type(container) is Sequence
            and container.exact
            and not _holds_several(journal, container)
            and not any(_is_one_of_a_series(part, store) for part in held)
        )
        if held:
            found.add((container, store))
        if held and not (is_missed and (is_hidden_on_purpose or _registers_unseen(journal, store))):
            yield PlainContainer(
                store, container, kept.load, type(held[0]) is Tensor, not is_missed
            )
    for container, store in forgotten:
        if (container, store) not in found:
            yield PlainContainer(store, container, None, False, False)


def _holds_several(journal: Journal, container: Sequence) -> bool:
    """An item that some runs replace is listed once for each case."""
    return any(journal.logic.overlap(a, b) for (a, _), (b, _) in combinations(container.items, 2))


def with_called_items(journal: Journal) -> set[Store]:
    """The attributes from a constructor whose unknown items a forward calls with grad on."""
    called = {
        parent
        for call in callees.calls_of_any(journal, Unknown)
        if call.place.in_forward and call.grad
        for parent in queries.with_parents(call.callee)
    }
    kept = {(k.value, k.store) for k in kept_for_forward(journal, apart=True)} if called else set()
    return {
        store
        for value, store in kept
        if store.place.in_constructor and not callees.calls_of(journal, value)
        if not called.isdisjoint(queries.contents(value))
    }


def _given_and_forgotten(journal: Journal) -> Iterator[tuple[Value, Store]]:
    """Containers of several layers that a constructor is given, and that nothing else looks after.

    The program asks the module for its parameters, so it means to train what that holds.
    """
    for store in journal.all(Store):
        container, place = store.value, store.place
        if not isinstance(container, Sequence | Mapping):
            continue
        if not (place.in_project and place.in_constructor and place.function):
            continue
        if not queries.is_module(store.owner):
            continue
        layers = {p for p in queries.contents(container) if type(p) is Instance and p.network}
        if any(queries.parent_of(layer) or _is_made_for(layer, store) for layer in layers):
            continue
        if sum(map(_is_trainable, layers)) < 2 or _registers_unseen(journal, store):
            continue
        asked = map(callees.receiver, callees.calls(journal, ".parameters", ".named_parameters"))
        is_trained = not set(queries.with_parents(store.owner)).isdisjoint(asked)
        if is_trained and not _is_looked_after(journal, {*layers}):
            yield container, store


def _is_trainable(layer: Value) -> bool:
    weights = leaves(layer).values()  # none until something has used them
    is_frozen = bool(weights) and not any(weight.history.needs_grad for weight in weights)
    return queries.has_parameters(layer) and not is_frozen


def _is_looked_after(journal: Journal, layers: set[Value]) -> bool:
    """Whether the program does more with the layers than call them, or lets unseen code."""
    inside = {part for layer in layers for part in parts(layer)}
    uses: list[tuple[Place, Value]] = [(load.place, load.owner) for load in journal.all(Load)]
    for call in journal.all(Invocation):
        if callees.method(call) not in ("", "forward"):
            uses.append((call.place, callees.receiver(call)))
        if unseen.is_unseen(call):
            uses += [(call.place, p) for v in call.call.values() for p in queries.contents(v)]
    return any(
        used in inside and not any(caller.receiver in inside for caller in place.stack())
        for place, used in uses
    )


def _runs_after(journal: Journal, part: Value, load: Load) -> bool:
    """Whether the function that reads the container goes on to call a layer in it."""
    if type(part) is Tensor:
        return part.storage.group is None  # those from `parameters()` are registered
    return any(
        call.time > load.time and any(p.frame is load.place.frame for p in call.place.stack())
        for layer in parts(part)
        for call in callees.calls_of(journal, layer)
    )


def _is_registered(journal: Journal, part: Value) -> bool:
    if type(part) is Instance:
        return queries.parent_of(part) is not None
    containers = [
        owner
        for store in journal.all(Store)
        for owner in queries.alternatives(store.value)
        if type(owner) is Instance and owner.children
    ]
    registered = [store.value for store in journal.all(Store)] + [
        member for owner in containers for _, member in queries.members(owner)
    ]
    return any(part in queries.alternatives(value) for value in registered)


def _is_made_for(part: Value, store: Store) -> bool:
    made = (
        part.made
        if type(part) is Instance
        else part.storage.place
        if type(part) is Tensor
        else None
    )
    return made is not None and any(
        place.receiver is store.owner and place.frame.constructor for place in made.stack()
    )


def _is_one_of_a_series(part: Value, store: Store) -> bool:
    """Whether a layer's owner makes it in a loop, which other settings may make longer."""
    stack = part.made.stack() if type(part) is Instance else []
    return any(place.receiver is store.owner and is_in_loop(place) for place in stack)


def _registers_unseen(journal: Journal, store: Store) -> bool:
    """Whether the module has something else that the layers may have gone into."""
    kept = [
        value
        for other in journal.all(Store)
        if other.owner is store.owner
        for value in queries.alternatives(other.value)
    ]
    return any(
        type(module) is Instance and any(table in module.attributes for table in _REGISTERS)
        for module in (*queries.with_parents(store.owner), *kept)
    ) or any(
        (call := getattr(value, "call", None))
        and any(store.value in queries.contents(given) for given in call.values())
        for value in kept
    )


def _items_called(store: Store) -> Fact:
    """The fact that a forward calls the items of the attribute that a constructor sets."""
    assert store.place.function
    return facts.about(f"has the items of `{store.name}` called", store.place.function)


def _called(context: Context) -> list[Fact]:
    stores = with_called_items(context.journal)
    called = sorted(_items_called(store) for store in stores if store.place.function)
    return [*called, *replicated(context)]


@rule("TL303", "layers-in-plain-container", __doc__, fix="unsafe", errors=_ERRORS, records=_called)
def check(context: Context) -> Iterator[Finding]:
    for container in plain_containers(context.journal):
        store, load = container.store, container.load
        harm = "they will not be trained, moved or saved with the module"
        if container.is_registered:
            harm = "DataParallel replicas will use the originals on the first GPU"
        held, kind = (
            ("parameters", "Parameter") if container.holds_parameters else ("layers", "Module")
        )
        kind += "List" if type(container.container) is Sequence else "Dict"
        finding = Finding(
            store.place.node,
            f"`{store.name}` keeps {held} in a plain container, so {harm}; use nn.{kind}",
            [(load.place if load else None, "used in forward")],
            _wrap(context, store, f"torch.nn.{kind}"),
            needs=[] if load else [_items_called(store)],
        )
        if container.is_registered:
            finding = under_data_parallel(context, finding, store.place, store.owner)
        yield finding


def _wrap(context: Context, store: Store, container: str) -> Fix | None:
    statement, spelled = store.place.node, context.at(store.place).spelling(container)
    if type(statement) is not nodes.Assign or statement.value is None or not spelled:
        return None
    if any(
        type(part) in (Sequence, Mapping) for part in list(queries.contents(store.value))[1:]
    ) or (type(store.value) is Sequence and store.value.kind != "list"):
        return None
    return make_fix(
        f"use `{spelled}`",
        context.edit.expression(statement.value, codemods.pass_to(spelled)),
        safe=False,
    )
