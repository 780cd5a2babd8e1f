"""The facts that pair one program's `torch.save` with another's `torch.load`.

A save is recorded with its traits: its folder, its file's name, its keys and its models. A load
asks for the traits that its file must have. A repository may hold several projects whose files look
alike, so the two must share a folder or a model.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple

from torchlint.analysis.model.places import Place
from torchlint.analysis.query.saved_files.loads import Load
from torchlint.analysis.query.saved_files.origins import Keys
from torchlint.analysis.query.saved_files.saves import Save, entries, saves
from torchlint.core.diagnostics import Fact, Related
from torchlint.knowledge import saved_files
from torchlint.project.layout import find_root
from torchlint.rules.context import Context
from torchlint.rules.quotes import quoted

Traits = tuple[str, ...]
SAVES_OBJECT, SAVES_PLAIN_VALUES = "saves an object", "saves plain values"
UNNAMED, _NO_KEYS, _NO_STATE_DICT = "unnamed", "no keys", "no state dict"
_MOST_KEYS = 8  # of which any two show a file


class Pairing(NamedTuple):
    """Alternative traits of saves."""

    shown: list[Traits]  # such a save is seen to write the load's file
    possible: list[Traits]  # such a save may write it


def objects(context: Context) -> Iterator[Fact]:
    """For each save, whether it holds something that `weights_only=True` refuses."""
    for save in saves_of(context):
        held = [_object_at(each.keys) for each in save.refused]
        if not held:
            if not save.is_undecided:
                yield fact(SAVES_PLAIN_VALUES, traits_of(context, save))
            continue
        made = save.refused[0].made
        place = save.place if isinstance(made, str) else made
        shown = quoted(made) if isinstance(made, str) else context.quote(made)
        yield fact(
            SAVES_OBJECT,
            (*traits_of(context, save), *held),
            f"{shown} ({context.line(place)})",
            related(context, (place, "the object"), (save.place, "saved here")),
        )


def saves_of(context: Context) -> list[Save]:
    """The entries are not run for this alone in a project that loads nothing."""
    if context.has_journal or context.surroundings.files_using(*saved_files.LOADS, kinds=("call",)):
        return saves(context.journal)
    return []


def traits_of(context: Context, save: Save) -> Traits:
    parts, keys = list(save.state_dicts()), entries(save.value)
    return (
        project_of(context),
        *_folders(context, save.place),
        *(map(named, save.names) if save.names else [UNNAMED]),
        *(map(_key, keys) if keys else [_NO_KEYS]),
        *(model_at(at, each.identity) for at, models in parts for each in models),
        *([] if any(models and not at for at, models in parts) else [_NO_STATE_DICT]),
    )


def pairings(context: Context, load: Load) -> tuple[Pairing, Pairing]:
    """The saves that fit a load by their file's name, and those that fit by what they hold."""
    needed = tuple(_key(key) for key, is_needed in load.keys.items() if is_needed)
    optional: list[Traits] = [(_key(key),) for key, is_needed in load.keys.items() if not is_needed]
    fits: list[Traits] = [needed] if needed else optional or [()]
    if not load.keys and (load.is_whole_model or load.restores):
        fits = [(_NO_KEYS, _NO_STATE_DICT) if load.is_whole_model else (_NO_KEYS,)]
    models = [
        (model_at(restore.keys, model.identity),)
        for restore in load.restores
        for model in restore.models
        if model.identity
    ]
    own = combined(fits, [*((each,) for each in _folders(context, load.call.place)), *models])
    by_name = combined(own, [(named(name),) for name in sorted(load.names)])
    # Other people's files have a "model" or a "state_dict" too, so one key is not enough.
    signs: list[Traits] = [()]
    if len(needed) < 2:
        signs = list(combinations(map(_key, list(load.keys)[:_MOST_KEYS]), 2))
    if load.names:
        own = combined(own, [(UNNAMED,)])
    elif load.is_whole_model:
        signs = [*signs, (_object_at(()),)]
    else:
        signs = [*signs, *models, *((_object_at((key,)),) for key in load.keys)]
    return Pairing(by_name, by_name), Pairing(combined(own, signs), own + by_name)


def combined(*choices: list[Traits]) -> list[Traits]:
    """Each way to take one alternative from every list."""
    return list(dict.fromkeys(tuple(sorted(set().union(*each))) for each in product(*choices)))


def facts(kind: str, alternatives: Iterable[Traits]) -> list[Fact]:
    return [fact(kind, traits) for traits in alternatives]


def fact(kind: str, traits: Traits, wording: str = "", places: tuple[Related, ...] = ()) -> Fact:
    return Fact(kind, "", "", tuple(sorted(set(traits))), wording, places)


def related(context: Context, *places: tuple[Place, str]) -> tuple[Related, ...]:
    return tuple(Related(context.locate(place), label) for place, label in places)


def project_of(context: Context) -> str:
    return f"project {find_root(os.path.dirname(context.module.source.path))}"


def named(name: str) -> str:
    return f"named {name}"


def model_at(keys: Keys, identity: str) -> str:
    return f"model {identity} at {keys}"


def _key(key: str) -> str:
    return f"key {key}"


def _object_at(keys: Keys) -> str:
    return f"object at {keys}"


def _folders(context: Context, place: Place) -> list[str]:
    paths = (place.module.source.path, context.module.source.path)
    return sorted({f"in {os.path.dirname(os.path.realpath(path))}" for path in paths})
