"""Which modules DataParallel may copy, and what their copies share with the original."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.analysis.model.events import Journal, Load, Store
from torchlint.analysis.model.values import Const, Instance, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.knowledge.names import WRAPPERS


@dataclass(frozen=True, slots=True)
class Kept:
    """A value that the project keeps on a module outside forward, and reads in forward."""

    value: Value
    store: Store
    load: Load


def kept_for_forward(journal: Journal, apart: bool = False) -> list[Kept]:
    """With `apart`, there is one for each value that a constructor's branches give an attribute."""
    found = journal.derived(_kept_apart if apart else _kept_whole)
    journal.logic.spend(len(found))
    return found


def _kept_whole(journal: Journal) -> list[Kept]:
    return list(_kept(journal, apart=False))


def _kept_apart(journal: Journal) -> list[Kept]:
    return list(_kept(journal, apart=True))


def _kept(journal: Journal, apart: bool) -> Iterator[Kept]:
    for load in journal.all(Load):
        if load.place.in_forward:
            for value in queries.alternatives(load.value) if apart else [load.value]:
                store = _source(load, value)
                if store and store.place.in_project and not store.place.in_forward:
                    yield Kept(value, store, load)


def _source(load: Load, value: Value) -> Store | None:
    """What stored the value that is read, which need not be the branch that was run last."""
    store = load.store
    while store and value not in queries.alternatives(store.value):
        store = store.earlier
    return store or load.store


def is_wrapper(value: Value) -> bool:
    return type(value) is Instance and value.layer in WRAPPERS


def may_be_replicated(journal: Journal, module: Value) -> bool:
    """Whether a module is part of a model. A loss without weights is seldom wrapped."""
    if type(module) is not Instance:
        return type(module) is Unknown
    parents = list(queries.with_parents(module))
    if is_wrapper(module) or _spans_gpus(module):
        return False
    classes = {twin.cls.node for twin in wrapped_modules(journal) if twin.cls}
    is_wrapped = any(map(is_wrapper, parents)) or bool(module.cls and module.cls.node in classes)
    return is_wrapped or any(map(queries.has_parameters, parents))


def wrapped_modules(journal: Journal) -> list[Instance]:
    """The modules that are seen to be put into a wrapper."""
    stores = journal.by(Store, _is_on_wrapper).get(True, ())
    options = (option for store in stores for option in queries.alternatives(store.value))
    return [option for option in options if type(option) is Instance]


def _is_on_wrapper(store: Store) -> bool:
    return is_wrapper(store.owner)


def _spans_gpus(module: Instance) -> bool:
    """A model that is split over several GPUs is not also copied to each."""
    values = [getattr(value, "default", value) for value in module.attributes.values()]
    texts = (value.value for value in values if type(value) is Const)
    return len({text for text in texts if str(text).startswith("cuda:")}) > 1
