"""What a `torch.load` expects of its file, and the saves that fit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from torchlint.analysis.query.saved_files import downloads
from torchlint.analysis.query.saved_files.models import Model, models, models_in_branch
from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.analysis.query.saved_files.saves import Save, file_names
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.analysis.query.saved_files.uses import Keys, Use, uses_of
from torchlint.knowledge import saved_files as facts


class Restore(NamedTuple):
    """A call that puts a part of the file into a model."""

    call: Site
    keys: Keys
    receiver: Site
    models: list[Model]  # as far as the keys that it expects go


@dataclass(frozen=True, eq=False)
class Load:
    origins: Origins
    call: Site

    @cached_property
    def names(self) -> frozenset[str]:
        return file_names(self.origins, self.call.argument(0, "f"))

    @cached_property
    def uses(self) -> list[Use]:
        return uses_of(self.origins, self.call)

    @cached_property
    def keys(self) -> dict[str, bool]:
        """The keys that are read, and whether the file must have each."""
        tested = {use.tested_key for use in self.uses if not use.keys}
        stored = {use.keys[0] for use in self.uses if len(use.keys) == 1 and use.site.is_target}
        optional = tested | {use.keys[0] for use in self.uses if use.is_optional}
        read = {use.keys[0] for use in self.uses if use.keys} - stored
        return {key: key not in optional for key in read}

    @cached_property
    def is_whole_model(self) -> bool:
        return any(not use.keys and use.attribute in facts.MODULE_METHODS for use in self.uses)

    @cached_property
    def restores(self) -> list[Restore]:
        return list(self._restores())

    @property
    def may_be_paired(self) -> bool:
        """Whether it says anything about its file. If not, no save needs to be read."""
        says = self.names or self.keys or self.is_whole_model or self.restores
        return bool(says) and not self.is_downloaded()

    def is_downloaded(self) -> bool:
        path = self.call.argument(0, "f")
        return path is not None and downloads.gives(self.origins, path)

    def sources(self, saves: list[Save]) -> list[Save]:
        """The saves that may have written the file, if one of them is seen to."""
        fitting = [save for save in saves if self._fits(save)]
        named = [save for save in fitting if self.names & save.names]
        for group in (named, fitting):
            if own := [save for save in group if self._is_own(save)]:
                if any(self._is_shown(save) for save in own):
                    return own
        return []

    def _restores(self) -> Iterator[Restore]:
        for use in self.uses:
            if call := use.call:
                if call.method == "load_state_dict":
                    found = models_in_branch(self.origins, call.receiver)
                    yield Restore(call, use.keys, call.receiver, found)
                elif call.callee == facts.SET_STATE and (model := call.argument(0, "model")):
                    plain = [Model(each.kind) for each in models(self.origins, model)]
                    yield Restore(call, use.keys, model, plain)

    def _fits(self, save: Save) -> bool:
        if self.keys:
            needed = {key for key, is_needed in self.keys.items() if is_needed}
            if needed - save.entries.keys() or self.keys.keys().isdisjoint(save.entries):
                return False
        elif save.entries and (self.is_whole_model or self.restores):
            return False
        if self.is_whole_model and save.value.method == "state_dict":
            return False
        return not (self.names and save.names) or bool(self.names & save.names)

    def _is_own(self, save: Save) -> bool:
        """A repository may hold several projects, whose files look alike."""
        paths = {site.module.source.path for site in (save.call, save.value)}
        folder = os.path.dirname(self.call.module.source.path)
        return (
            folder in map(os.path.dirname, paths)
            or self._shares_model(save)
            or self.origins.definitions.around.runs_with(*sorted(paths))
        )

    def _is_shown(self, save: Save) -> bool:
        """Other people's files have a "model" or a "state_dict" too, so one key is not enough."""
        shared = self.keys.keys() & save.entries.keys()
        if self.names & save.names or len(shared) > 1:
            return True
        if self.names:
            return False
        if self.is_whole_model:
            return save.refused == save.value
        return self._shares_model(save) or save.refused in [save.entries[key] for key in shared]

    def _shares_model(self, save: Save) -> bool:
        return any(
            model.identity and model.identity == saved.identity
            for restore in self.restores
            for saved in save.models_at(restore.keys)
            for model in restore.models
        )
