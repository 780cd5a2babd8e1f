"""What the rules about replicas share."""

from collections.abc import Iterator

from torchlint.analysis.model.events import Load, Store
from torchlint.analysis.model.values import Const, Instance, Unknown, Value
from torchlint.analysis.query import queries
from torchlint.knowledge.names import WRAPPERS
from torchlint.rules.context import Context


def may_be_replicated(context: Context, module: Value) -> bool:
    """In a project that uses DataParallel, its models are. A loss without weights seldom is."""
    if type(module) is Instance and (module.layer in WRAPPERS or _spans_gpus(module)):
        return False
    holders = list(queries.holders(module))
    is_wrapped = any(type(holder) is Instance and holder.layer in WRAPPERS for holder in holders)
    is_wrapped = is_wrapped or any(
        type(store.owner) is Instance
        and store.owner.layer in WRAPPERS
        and type(module) is Instance
        and getattr(store.value, "cls", None) is module.cls
        for store in context.events(Store)
    )
    is_model = is_wrapped or type(module) is Unknown or any(map(queries.has_parameters, holders))
    return is_model and context.environment.uses_data_parallel


def _spans_gpus(module: Instance) -> bool:
    """A model that is split over several GPUs is not also copied to each."""
    values = [getattr(value, "default", value) for value in module.attributes.values()]
    texts = (value.value for value in values if type(value) is Const)
    return len({text for text in texts if str(text).startswith("cuda:")}) > 1


def kept_for_forward(context: Context) -> Iterator[tuple[Store, Load]]:
    """Each attribute that the checked file sets outside forward, with a read of it in forward."""
    for load in context.events(Load):
        store = load.store
        if (
            store
            and load.place.frame.forward
            and store.place.is_checked
            and not store.place.frame.forward
        ):
            yield store, load
