"""Layers and parameters that a forward takes from a list or a dict, where no module looks."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Journal, Load, Store
from torchlint.analysis.model.values import Instance, Mapping, Sequence, Tensor, Value
from torchlint.analysis.query import callees, queries
from torchlint.analysis.query.replication import Kept, each_kept_for_forward
from torchlint.analysis.query.statements import is_in_loop
from torchlint.analysis.query.wrapped import parts

# The tables in which a module registers its children and its parameters.
_REGISTERS = ("_modules", "_parameters")


@dataclass(frozen=True, slots=True)
class PlainContainer:
    kept: Kept
    holds_parameters: bool  # rather than layers
    is_registered: bool  # what it holds is also registered, under other names


def plain_containers(journal: Journal) -> Iterator[PlainContainer]:
    found = set()
    for kept in each_kept_for_forward(journal):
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
        is_missed = any(
            not _is_registered(journal, part) and _is_made_for(part, store) for part in held
        )
        is_hidden_on_purpose = (
            type(container) is Sequence
            and container.exact
            and len(container.items) == 1
            and not any(_is_one_of_a_series(part, store) for part in held)
        )
        if held:
            found.add((container, store))
        if held and not (is_missed and (is_hidden_on_purpose or _registers_unseen(journal, store))):
            yield PlainContainer(kept, type(held[0]) is Tensor, not is_missed)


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
        return queries.holder_of(part) is not None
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
    """Whether its owner makes it in a loop, which may have more turns under other settings."""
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
        for module in (*queries.holders(store.owner), *kept)
    ) or any(
        (call := getattr(value, "call", None))
        and any(store.value in queries.contents(given) for given in call.values())
        for value in kept
    )
