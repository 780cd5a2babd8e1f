"""What a forward sets on its module for later, which a replica takes away with it."""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.analysis.model.events import Journal, Load, Store
from torchlint.analysis.model.notes import NoteRead
from torchlint.analysis.model.values import Tensor, Value
from torchlint.analysis.query import queries
from torchlint.ir import nodes
from torchlint.rules.replicas.replication import may_be_replicated


def lost_stores(journal: Journal) -> Iterator[tuple[Store, Load | None]]:
    """Each with the caller's read of it, or with None if it is the next forward that needs it."""
    reads: defaultdict[tuple[Value, str], list[Load]] = defaultdict(list)
    for load in journal.all(Load):
        reads[load.owner, load.name].append(load)
    for store in journal.all(Store):
        place = store.place
        if place.in_project and place.in_forward and not place.in_constructor:
            if store.name and queries.is_module(store.owner):
                loads = reads[store.owner, store.name]
                reader = _reader_outside(store, loads)
                if reader or _accumulates(store, loads):
                    if may_be_replicated(journal, store.owner):
                        yield store, reader


def lost_notes(journal: Journal) -> Iterator[NoteRead]:
    """Reads in forward of a Python attribute of a parameter. A replica has other tensors."""
    for read in journal.all(NoteRead):
        tensor, place = read.store.owner, read.place
        owner = tensor.storage.owner if type(tensor) is Tensor else None
        is_plain = type(place.node) is nodes.Attribute and not read.is_caught
        if owner and is_plain and place.in_project and not read.store.place.in_forward:
            running = set(place.frame.modules_in_forward()).intersection(
                queries.with_parents(owner)
            )
            if running and journal.logic.must_happen(place.frame.guard, read.guard):
                yield read


def _reader_outside(store: Store, loads: list[Load]) -> Load | None:
    """A read by the caller of a result that forward does not use itself."""
    if not queries.tensors(store.value):
        return None
    if any(load.place.frame.forward and load.time < store.time for load in loads):
        return None
    for load in loads:
        frame = load.place.frame
        # Another method may well be called during some other module's forward.
        is_property = frame.function and "property" in (frame.function.decorators or ())
        is_caller = frame.receiver is not store.owner or is_property
        if is_caller and not frame.forward and load.time > store.time:
            return load
    return None


def _accumulates(store: Store, loads: list[Load]) -> bool:
    """Whether the new value is computed from the one that an earlier call left."""
    statement = store.place.node
    arithmetic = [
        node for node in nodes.walk(statement) if isinstance(node, nodes.AugAssign | nodes.Binary)
    ]
    old = [
        load
        for load in loads
        if load.time < store.time
        if any(node.start <= load.place.node.start < node.end for node in arithmetic)
    ]
    if not old or old[-1].value is store.value:
        return False
    return old[-1].store is not None and not old[-1].store.place.frame.forward
