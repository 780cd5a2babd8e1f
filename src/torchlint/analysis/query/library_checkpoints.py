"""Reentrant checkpoints of transformers' models, under a search for unused parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from torchlint.analysis.model.distribution import Wrapping
from torchlint.analysis.model.events import Journal
from torchlint.analysis.model.places import Place
from torchlint.analysis.model.values import Const, Unknown
from torchlint.analysis.query import wrapped
from torchlint.analysis.query.switches import Switch, switches, trainer_settings, trainers
from torchlint.analysis.semantics.transformers import base_model
from torchlint.knowledge.distributed import OTHER_TRAINER_ENGINES

_SEARCH = "ddp_find_unused_parameters"


@dataclass(frozen=True, slots=True)
class SearchedCheckpoint:
    switch: Switch
    search: Place  # the wrap, or the making of a Trainer
    is_implied: bool  # by a default of Trainer, which counts only in a job of several processes


def searched_checkpoints(journal: Journal) -> Iterator[SearchedCheckpoint]:
    parts = cache(lambda whole: {part for part in wrapped.parts(whole) if type(part) is Unknown})
    for switch in (switch for switch in switches(journal) if switch.is_reentrant):
        for wrapping in journal.all(Wrapping):
            if wrapping.finds_unused and wrapping.static_graph is False:
                if switch.model in parts(wrapping.module) and journal.logic.can_happen(
                    wrapping.guard, switch.guard
                ):
                    yield SearchedCheckpoint(switch, wrapping.place, False)
        for event in trainers(journal):
            model = event.call.get(0, "model")
            if (
                model
                and switch.model in parts(model)
                and journal.logic.can_happen(event.guard, switch.guard)
            ):
                settings = trainer_settings(event)
                if settings is None or not OTHER_TRAINER_ENGINES.isdisjoint(settings):
                    continue
                search = settings.get(_SEARCH)
                # By default, Trainer turns the search off for a bare model that checkpoints.
                is_implied = search is None and base_model(model) is not None
                if is_implied or (type(search) is Const and search.value):
                    yield SearchedCheckpoint(switch, event.place, is_implied)
