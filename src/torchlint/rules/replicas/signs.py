"""Which modules DataParallel is seen to copy. A finding about any other is held back."""

from collections.abc import Iterator
from dataclasses import replace

from torchlint.analysis.model.events import Event, Journal, Store
from torchlint.analysis.model.logic import FALSE
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Class, Instance, Unknown, Value
from torchlint.analysis.query import callees, queries, switches, wrapped
from torchlint.core.diagnostics import Fact, Hold
from torchlint.knowledge import names, parallelism, wrappers
from torchlint.knowledge.parallelism import DATA_PARALLEL
from torchlint.project.index.surroundings import Surroundings
from torchlint.rules import facts
from torchlint.rules.context import Context, Finding

_REPLICATED, _BY_HAND, _BY_TRAINER = "replicated", "by hand", "by a trainer"
_NOT_WRAPPED = "no program is seen to wrap the module in it"


def replicated(context: Context) -> Iterator[Fact]:
    """A fact for each class that is copied, or for each file in use if a part is out of sight."""
    journal = context.journal
    models = dict.fromkeys((model for _, model in journal.derived(_wrappings)), _BY_HAND)
    trainers = switches.trainers(journal) + callees.calls(journal, *parallelism.OTHER_TRAINERS)
    for call in trainers if trainers and not _keeps_trainer_from_copying(context) else ():
        for model in queries.alternatives(call.call.get(0, "model") or Unknown()):
            models.setdefault(model, _BY_TRAINER)
    for model, how in models.items():
        parts = wrapped.parts(model)
        classes = {base for part in parts if type(part) is Instance for base in _classes_of(part)}
        yield from sorted(facts.about(_REPLICATED, cls) for cls in classes)
        if any(_is_out_of_sight(part, is_whole=part is model) for part in parts):
            yield from facts.about_program(context, _REPLICATED, how)


def _wrappings(journal: Journal) -> list[tuple[Event, Value]]:
    """The modules that are given to DataParallel, or to its functions."""
    stores = journal.by(Store, _is_on_data_parallel).get(True, ())
    calls = callees.calls(journal, *parallelism.REPLICATING_FUNCTIONS)
    given: list[tuple[Event, Value]] = [(store, store.value) for store in stores]
    given += [(call, next(iter(call.call.values()), Unknown())) for call in calls]
    return [(event, option) for event, value in given for option in queries.alternatives(value)]


def _is_on_data_parallel(store: Store) -> bool:
    is_wrapper = type(store.owner) is Instance and store.owner.layer == wrappers.DATA_PARALLEL
    return is_wrapper and store.name == "module"


def _classes_of(module: Instance) -> list[Class]:
    return (module.cls.project_mro or [module.cls]) if module.cls else []


def _is_out_of_sight(part: Value, is_whole: bool) -> bool:
    """Whether a module may be, or may hold, one of the project's that the analysis cannot name."""
    if type(part) is not Unknown:
        return type(part) is Instance and part.pending is not None
    is_layer = is_whole or part.is_lost or bool(part.network and part.network.is_called)
    return is_layer and not names.LIBRARY_MODEL.fullmatch(part.origin)


def _keeps_trainer_from_copying(context: Context) -> bool:
    """Whether the program gives each GPU a process, or tells Trainer that there is one GPU."""
    around = context.surroundings
    switching = around.files_with_attribute(parallelism.TRAINER_GPU_COUNT, "store")
    paths = {*switching, *_files(around, *parallelism.ONE_PROCESS_EACH)}
    return any(module.source.path in paths for module in (context.module, *context.journal.modules))


def under_data_parallel(
    context: Context,
    finding: Finding,
    place: Place,
    module: Value | None,
    *,
    is_rare: bool = False,
    is_selectable: bool = False,
) -> Finding:
    """A finding that holds only if `module` is copied.

    Rare code is reported too where nothing shows how the project uses several GPUs, since a
    library's users may wrap its models. Its rule's code shows it, and so it does a selectable one.
    """
    running = [*([module] if module else ()), *place.frame.modules_in_forward()]
    holders = {parent for part in running for parent in queries.with_parents(part)}
    wraps = [event for event, model in context.journal.derived(_wrappings) if model in holders]
    if wraps:
        logic = context.journal.logic
        wrap = max(wraps, key=lambda event: logic.is_shipped(event.guard))
        related = [*finding.related, (wrap.place.nearest_in_project(), "wrapped here")]
        return replace(finding, related=related, runs=place.guard)
    around = context.at(place).surroundings
    if _asks_lightning_for_replicas(around) or (is_rare and not _uses_several_gpus(around)):
        return replace(finding, runs=FALSE)
    classes = [part.cls for part in running if type(part) is Instance and part.cls]
    unseen = Fact(_REPLICATED, around.path, traits=() if is_rare else (_BY_HAND,))
    signs = *(facts.about(_REPLICATED, cls) for cls in dict.fromkeys(classes)), unseen
    hold = Hold(DATA_PARALLEL, _NOT_WRAPPED, "code" if is_rare or is_selectable else "", signs)
    return replace(finding, hold=hold, runs=FALSE)


def _asks_lightning_for_replicas(around: Surroundings) -> bool:
    trainers = around.uses(*parallelism.LIGHTNING_TRAINERS, kinds=("call",))
    return any(not parallelism.LIGHTNING_REPLICAS.isdisjoint(use.keywords) for use in trainers)


def _uses_several_gpus(around: Surroundings) -> bool:
    switching = around.files_with_attribute(parallelism.TRAINER_GPU_COUNT, "store")
    return bool(switching or _files(around, *parallelism.ONE_PROCESS_EACH))


def runs_in_several_processes(around: Surroundings) -> bool:
    return around.runs_with(*_files(around, *parallelism.ONE_PROCESS_EACH))


def _files(around: Surroundings, *names: str) -> tuple[str, ...]:
    return around.files_using(*names, kinds=("call", "subclass"))
